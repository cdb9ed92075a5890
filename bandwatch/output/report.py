"""One pass over a recording, feeding every output that was asked for."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bandwatch.blocks import FrameBlock, IqBlock
from bandwatch.joining import start_order
from bandwatch.output.digest import Digest
from bandwatch.output.lines import print_json_lines
from bandwatch.output.omissions import omissions, warn_of_overflow
from bandwatch.output.progress import with_progress
from bandwatch.output.sigmf import SigmfWriter
from bandwatch.output.spectrogram import Spectrogram
from bandwatch.output.text import format_share, printable
from bandwatch.recordings import Annotation, Recording
from bandwatch.results import Result, Tally
from bandwatch.sweeps.blocks import PsdBlock

Block = IqBlock | FrameBlock
# It adds what it leaves out to the tally.
Classifier = Callable[[Iterable[Block | PsdBlock], Tally], Iterable[Result]]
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
        digest, tally = Digest(), Tally()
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
            for result in classifier(blocks, tally):
                if outputs.as_json:
                    print_json_lines([result])
                if needs_joining:
                    digest.add(result)
            is_complete = True
        finally:
            watched.close()  # takes the bar down
            digest.finish()
            if outputs.as_json:
                warn_of_overflow(name, tally)
            elif is_complete or digest.shown:
                _print_table(name, digest, tally)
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
    comment = f"model-labelled: confidence {result.confidence:.0%}, SNR {emission.snr_db:.0f} dB"
    if emission.occupancy is not None:
        comment += f", occupancy {format_share(emission.occupancy)}"
    annotation = Annotation(
        emission.start_s,
        emission.duration_s,
        emission.offset_hz,
        emission.bandwidth_hz,
        result.label,
        comment,
        f"bandwatch {result.model}",
    )
    writer.annotate(annotation)


def _print_table(name: str, digest: Digest, tally: Tally) -> None:
    from rich.console import Console

    from bandwatch.output.table import results_table

    console = Console(markup=False, highlight=False, emoji=False)
    console.print(printable(name), style="bold", soft_wrap=True)
    if rows := sorted(digest.shown + digest.artefacts, key=start_order):
        console.print(results_table(rows))
    lines = digest.summary(), *omissions(tally, are_listed=bool(digest.artefacts))
    console.print("\n".join(map(printable, lines)), end="\n\n", soft_wrap=True)
