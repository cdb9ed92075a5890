"""One pass over a recording, feeding every output that was asked for."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bandwatch.blocks import FrameBlock, IqBlock
from bandwatch.output.digest import Digest
from bandwatch.output.lines import print_json_lines
from bandwatch.output.progress import with_progress
from bandwatch.output.sigmf import SigmfWriter
from bandwatch.output.spectrogram import Spectrogram
from bandwatch.output.text import printable
from bandwatch.recordings import Annotation, Recording
from bandwatch.results import Result
from bandwatch.sweeps.blocks import PsdBlock

Block = IqBlock | FrameBlock
Classifier = Callable[[Iterable[Block | PsdBlock]], Iterable[Result]]
STREAM_ID = "file"


@dataclass(frozen=True)
class Outputs:
    as_json: bool = False
    plot: Path | None = None
    sigmf: Path | None = None


def report_on(name: str, recording: Recording, classifier: Classifier, outputs: Outputs) -> None:
    """If the pass fails or is interrupted, what was found until then is still printed."""
    blocks: Iterator[Block] = recording.blocks(name, STREAM_ID)
    with ExitStack() as stack:
        digest = Digest()
        if outputs.sigmf:
            writer = stack.enter_context(SigmfWriter(outputs.sigmf, recording.provenance))
            blocks = _copied(blocks, writer)
            digest = Digest(partial(_annotate, writer))
        if outputs.plot:
            spectrogram = Spectrogram(recording.sample_count)
            blocks = _drawn(blocks, spectrogram)
        watched = with_progress(blocks, name, recording.duration_s)
        if not (outputs.as_json and sys.stdout.isatty()):  # the bar would garble the lines
            blocks = watched
        needs_joining = outputs.plot or outputs.sigmf or not outputs.as_json
        is_complete = False
        try:
            for result in classifier(blocks):
                if outputs.as_json:
                    print_json_lines([result])
                if needs_joining:
                    digest.add(result)
            is_complete = True
        finally:
            watched.close()  # takes the bar down
            digest.finish()
            if not outputs.as_json and (is_complete or digest.shown):
                _print_table(name, digest)
        if outputs.sigmf:
            for annotation in recording.annotations:
                writer.annotate(annotation)
    if outputs.plot:
        from bandwatch.output.plot import draw_plot  # Matplotlib is slow to import

        draw_plot(outputs.plot, name, spectrogram, digest)


def _core(block: Block) -> slice:
    if isinstance(block, FrameBlock):
        return slice(0, block.sample_count)
    return slice(block.lead_samples, block.lead_samples + block.core_samples)


def _copied(blocks: Iterator[Block], writer: SigmfWriter) -> Iterator[Block]:
    for block in blocks:
        writer.write(block.stream, block.components().reshape(-1, 2)[_core(block)].data)
        yield block


def _drawn(blocks: Iterator[Block], spectrogram: Spectrogram) -> Iterator[Block]:
    for block in blocks:
        spectrogram.add(block.stream, block.samples()[_core(block)])
        yield block


def _annotate(writer: SigmfWriter, result: Result) -> None:
    emission = result.emission
    annotation = Annotation(
        emission.start_s,
        emission.duration_s,
        emission.offset_hz,
        emission.bandwidth_hz,
        result.label,
        f"model-labelled: confidence {result.confidence:.0%}, SNR {emission.snr_db:.0f} dB",
        f"bandwatch {result.model}",
    )
    writer.annotate(annotation)


def _print_table(name: str, digest: Digest) -> None:
    from rich.console import Console

    from bandwatch.output.table import results_table

    console = Console(markup=False, highlight=False, emoji=False)
    console.print(printable(name), style="bold", soft_wrap=True)
    if digest.shown:
        console.print(results_table(digest.shown))
    console.print(printable(digest.summary()), end="\n\n", soft_wrap=True)
