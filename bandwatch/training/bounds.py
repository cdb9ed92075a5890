"""Keep one emission's features small enough to travel in one record."""

from dataclasses import replace

from bandwatch.dsp.framing import Framing
from bandwatch.dsp.transforms import SAMPLES_PER_PIXEL
from bandwatch.training.dataset import DataSetError
from bandwatch.training.network import Architecture

MAX_EMISSION_BYTES = 2_000_000


def bounded(framing: Framing, architecture: Architecture) -> Framing:
    """The framing with as few frames taken away as the architecture's features require."""
    length = framing.frame_length
    pairs = (length // SAMPLES_PER_PIXEL) ** 2 if architecture.makes_images else length
    allowed = MAX_EMISSION_BYTES // (8 * pairs)
    if not allowed:
        raise DataSetError(
            f"frames of {length} samples are too long for this architecture: "
            f"the features of one would be over {MAX_EMISSION_BYTES / 1e6:g} MB"
        )
    counts = dict(framing.scales[:allowed])
    while sum(counts.values()) > allowed:
        counts[max(counts, key=counts.__getitem__)] -= 1
    return replace(framing, scales=tuple(counts.items()))
