import io
import sys

import pytest

from bandwatch.blocks import Stream, cut_blocks
from bandwatch.output import progress


@pytest.mark.parametrize("is_terminal", [True, False])
def test_every_block_passes_and_only_a_terminal_sees_the_bar(monkeypatch, is_terminal):
    screen = io.StringIO()
    screen.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "PATIENCE_S", -1)
    blocks = list(cut_blocks(Stream("a", "0", "cu8", 2**16), [bytes(2**17)]))
    assert list(progress.with_progress(blocks, "[/long].cu8", 1)) == blocks
    assert ("[/long].cu8" in screen.getvalue() and "75%" in screen.getvalue()) == is_terminal
