"""How an emission is shown to a model: a fixed number of frames at a few time scales."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Framing:
    """`scales` pairs a stride (1 is sample by sample) with the number of frames cut at it."""

    frame_length: int = 128
    samples_per_bandwidth: float = 2.5
    scales: tuple[tuple[int, int], ...] = ((1, 12), (6, 4), (36, 2))

    @property
    def frame_count(self) -> int:
        return sum(count for _, count in self.scales)
