"""What a refit adds to a model: labelled exemplars, each of which names whatever is close to it.

Far from every exemplar the model's graphs answer as they always did, so nothing is forgotten.
"""

import io
from dataclasses import dataclass, fields
from itertools import accumulate
from typing import NamedTuple, Self
from zipfile import BadZipFile

import numpy as np

from bandwatch.arrays import Array, Floats
from bandwatch.dsp.measures import BASIC_COUNT, MEASURES_VERSION
from bandwatch.models.bundle import LESSONS, Manifest
from bandwatch.models.graph import GraphError
from bandwatch.sweeps import layout

FORMAT_VERSION = 1
_FAR_APART = 20
_BANDWIDTH, _LENGTH, _SWEPT_BANDWIDTH = slice(1, 2), slice(2, 3), slice(0, 1)  # among measures


class Trait(NamedTuple):
    """Some columns by which emissions are compared, and how much they count together."""

    values: Floats  # (n, columns); NaN where these emissions have no such thing
    weight: float


def traits_of(
    manifest: Manifest, features: Floats, embeddings: Floats, measures: Floats | None
) -> list[Trait]:
    """From features (n, frames, ...), their embeddings (n, frames, width) and measures (n, m)."""
    if manifest.input_kind == "psd":
        spectra = features[:, 0].reshape(len(features), -1)
        if spectra.shape[1] == layout.FULL_LENGTH:
            spectra, measures = spectra[:, : layout.CELL_COUNT], spectra[:, -layout.MEASURE_COUNT :]
        size = [] if measures is None else [Trait(measures[:, _SWEPT_BANDWIDTH], 3)]
        return [Trait(embeddings[:, 0], 1), Trait(spectra, 1), *size]
    counts = [count for _, count in manifest.framing.scales]
    if measures is None:  # a ready-cut frame
        scales = [embeddings, *[embeddings * np.nan] * (len(counts) - 1)]
        measures = np.full((len(features), BASIC_COUNT), np.nan, np.float32)
    else:
        scales = np.split(embeddings, list(accumulate(counts))[:-1], axis=1)
    return [
        *(Trait(scale.mean(axis=1), 1) for scale in scales),
        Trait(measures[:, :BASIC_COUNT], 1),
        Trait(measures[:, _BANDWIDTH], 3),  # these two say little of modulation, but much of
        Trait(measures[:, _LENGTH], 1.5),  # which device it is
    ]


def joined(traits: list[Trait]) -> Floats:
    return np.concatenate([trait.values for trait in traits], axis=1)


def as_points(traits: Floats, centre: Floats, scale: Floats) -> Floats:
    """A last column sets ready-cut frames, which lack measures, far apart from whole emissions."""
    apart = np.isnan(traits[:, -1:]) * np.float32(_FAR_APART)
    return np.concatenate([np.nan_to_num((traits - centre) * scale), apart], axis=1)


def squared_distances(points: Floats, others: Floats) -> Floats:
    squares = np.vecdot(points, points)[:, None] + np.vecdot(others, others) - 2 * points @ others.T
    return np.asarray(np.maximum(squares, 0))


@dataclass(frozen=True)
class Lessons:
    centre: Floats  # (traits,)
    scale: Floats  # (traits,)
    exemplars: Floats  # (m, traits + 1), from `as_points`
    reaches: Floats  # (m,) the distance at which each is as likely as not to apply
    classes: Array  # (m,) positions in the manifest's labels
    steepness: float
    added_classes: int  # how many of the manifest's labels, at its end, the graphs lack
    learned: Array  # (labels, 2) digests of the samples and of the name of each that it learned

    def remoteness(self, traits: Floats) -> Floats:
        """(n, m): squared distances in units of each exemplar's reach."""
        points = as_points(traits, self.centre, self.scale)
        return squared_distances(points, self.exemplars) / self.reaches**2

    def revise(self, probabilities: Floats, remoteness: Floats) -> Floats:
        """From the graphs' probabilities to those of every label.

        The nearest exemplar says how likely it is that any applies; they all vote on which.
        """
        revised = np.pad(probabilities, ((0, 0), (0, self.added_classes)))
        if not len(self.classes):
            return revised
        nearest = remoteness.min(axis=1, keepdims=True)
        applies = 0.5 + 0.5 * np.tanh(self.steepness * (1 - nearest) / 2)
        votes = np.exp(np.maximum(self.steepness * (nearest - remoteness), -60))
        shares = votes @ np.equal.outer(self.classes, np.arange(revised.shape[1])).astype("f4")
        shares /= shares.sum(axis=1, keepdims=True)
        return np.asarray((1 - applies) * revised + applies * shares, np.float32)

    def to_bytes(self) -> bytes:
        arrays = {field.name: getattr(self, field.name) for field in fields(self)}
        file = io.BytesIO()
        np.savez(file, allow_pickle=False, versions=[FORMAT_VERSION, MEASURES_VERSION], **arrays)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes, manifest: Manifest) -> Self:
        try:
            with np.load(io.BytesIO(content), allow_pickle=False) as stored:
                version, measures_version = stored["versions"].tolist()
                if version != FORMAT_VERSION:
                    raise GraphError(f"{LESSONS} is of version {version}, not {FORMAT_VERSION}")
                arrays = {field.name: stored[field.name] for field in fields(cls)}
            numbers = {name: arrays[name].item() for name in ("steepness", "added_classes")}
            lessons = cls(**arrays | numbers)
            is_sound = lessons._is_sound(len(manifest.labels))
        except (ValueError, KeyError, TypeError, EOFError, OSError, BadZipFile) as error:
            raise GraphError(f"{LESSONS} does not load ({error})") from None
        if not is_sound:
            raise GraphError(f"{LESSONS} does not fit its manifest")
        if manifest.input_kind == "iq" and measures_version != MEASURES_VERSION:
            raise GraphError("it was refitted on the measures of another release; refit again")
        return lessons

    def _is_sound(self, label_count: int) -> bool:
        count, width = self.exemplars.shape
        return bool(
            self.centre.shape == self.scale.shape == (width - 1,)
            and self.reaches.shape == self.classes.shape == (count,)
            and np.isfinite([*self.centre, *self.scale, *self.reaches, self.steepness]).all()
            and (abs(self.exemplars) < 1e6).all()
            and (self.reaches > 1e-6).all()
            and np.isin(self.classes, range(label_count)).all()
            and self.learned.shape[1:] == (2,)
            and self.added_classes in range(label_count)
        )
