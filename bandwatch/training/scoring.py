"""How right a bundle is on a data set. Nothing here needs PyTorch."""

from bandwatch.arrays import Array, Floats
from bandwatch.models.model import Model
from bandwatch.training.dataset import DataSet

CONFIDENCE_BINS = 15
SNR_STEP_DB = 2


def probabilities_of(model: Model, data: DataSet, rows: Array) -> Floats:
    """The model's answers (rows, the model's classes), by the calls that the pipeline makes."""
    frames = data.frames[rows]
    features = model.transform(frames.reshape(-1, frames.shape[2]))
    measures = None if data.measures is None else data.measures[rows]
    return model.probabilities(features.reshape(*frames.shape[:2], *features.shape[1:]), measures)
