"""A recording's emissions and its picture, from the same readers as `bandwatch classify`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from bandwatch.blocks import FrameBlock, IqBlock
from bandwatch.console.pictures import Json, mark, picture
from bandwatch.errors import BandwatchError
from bandwatch.output.digest import MAX_SHOWN, Digest
from bandwatch.output.omissions import omissions
from bandwatch.output.report import STREAM_ID, Classifier
from bandwatch.output.spectrogram import Spectrogram
from bandwatch.recordings import ReaderOptions, Recording
from bandwatch.recordings.inputs import Input
from bandwatch.recordings.opening import read_recording
from bandwatch.recordings.sigmf_files import DATA_SUFFIX, META_SUFFIX
from bandwatch.results import Result, Tally
from bandwatch.sweeps.blocks import PsdBlock, PsdStream
from bandwatch.sweeps.lasting import Tracker
from bandwatch.sweeps.opening import is_sweep_log, log_blocks
from bandwatch.sweeps.report import worth_showing
from bandwatch.sweeps.waterfall import Waterfall

MAX_SAMPLES = 2**29  # a GiB of cu8; a compressed archive could hold far more than its size


def recordings_among(paths: Sequence[Path]) -> list[Path]:
    """A SigMF pair is one recording."""
    described = {path.stem for path in paths if path.suffix.lower() == META_SUFFIX}
    return [p for p in paths if not (p.suffix.lower() == DATA_SUFFIX and p.stem in described)]


def survey(
    path: Path, options: ReaderOptions, ignores_band_plan: bool, classifier: Classifier
) -> Json:
    source = Input(path)
    if is_sweep_log(source, options):
        stream = PsdStream(path.name, STREAM_ID, None, ignores_band_plan)
        return _survey_log(log_blocks(source, stream), classifier)
    return _survey_samples(path.name, read_recording(source, options), classifier)


def _survey_samples(name: str, recording: Recording, classifier: Classifier) -> Json:
    if (recording.sample_count or 0) > MAX_SAMPLES:
        raise BandwatchError(f"it has over {MAX_SAMPLES:,} samples; use `bandwatch classify`")
    spectrogram, digest, tally = Spectrogram(recording.sample_count), Digest(), Tally()
    has_one_rate = len({capture.rate_hz for capture in recording.captures}) == 1

    def drawn() -> Iterator[IqBlock | FrameBlock]:
        for block in recording.blocks(name, STREAM_ID):
            if has_one_rate and isinstance(block, IqBlock):
                core = block.samples()[block.lead_samples :][: block.core_samples]
                spectrogram.add(block.stream, core)
            yield block

    for result in classifier(drawn(), tally):
        digest.add(result)
    digest.finish()
    found = _listed(digest.shown, digest.label_counts, tally)
    if spectrogram.sample_count:
        levels, rate_hz = spectrogram.levels_dbfs().T, spectrogram.rate_hz
        center_hz = next(iter(spectrogram.centers_hz)) if len(spectrogram.centers_hz) == 1 else None
        low_hz, step_s = (center_hz or 0) - rate_hz / 2, spectrogram.column_s
        found["map"] = {
            "picture": picture(levels, (low_hz, rate_hz / levels.shape[1]), (step_s / 2, step_s)),
            "marks": [mark(result, False, center_hz is not None) for result in digest.shown],
            "band_hz": [low_hz, low_hz + rate_hz],
            "span_s": [spectrogram.sample_count / rate_hz, 0],
        }
    return found


def _survey_log(blocks: Iterator[PsdBlock], classifier: Classifier) -> Json:
    tracker, tally, waterfall = Tracker(), Tally(), Waterfall()

    def drawn() -> Iterator[PsdBlock]:
        for block in blocks:
            waterfall.add(block)
            yield block

    for result in classifier(drawn(), tally):
        tracker.add(result)
    lasting, times, band = tracker.lasting(), waterfall.times_s, waterfall.frequencies_hz
    shown = worth_showing(lasting, times.end - times.start)[:MAX_SHOWN]
    found = _listed(shown, Counter(result.label for result in lasting), tally)
    if waterfall.levels_db.size:
        x, y = ((axis.start + axis.step / 2, axis.step) for axis in (band, times))
        found["map"] = {
            "picture": picture(waterfall.levels_db, x, y),
            "marks": [mark(result, is_by_clock=False) for result in shown],
            "band_hz": [band.start, band.end],
            "span_s": [times.end, times.start],
        }
    return found


def _listed(shown: list[Result], label_counts: Counter[str], tally: Tally) -> Json:
    return {
        "rows": [result.to_json() for result in shown],
        "counts": label_counts.most_common(),
        "omissions": omissions(tally),
    }
