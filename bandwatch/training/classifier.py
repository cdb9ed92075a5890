"""Everything that is trained together: the frame network and, for emissions, their head."""

from torch import Tensor, nn

from bandwatch.training.dataset import DataSet, DataSetError
from bandwatch.training.features import FEATURES
from bandwatch.training.head import EmissionHead
from bandwatch.training.network import Architecture, Shape
from bandwatch.training.recipe import Recipe

FRAME_LOSS_WEIGHT = 0.3  # beside the head's


class Classifier(nn.Module):
    """It takes frames (n, k, channels, length) and measures (n, m), where m may be 0."""

    def __init__(self, architecture: Architecture, recipe: Recipe, data: DataSet) -> None:
        super().__init__()
        is_iq = data.input_kind == "iq"
        if architecture.makes_images and not is_iq:
            raise DataSetError(f"{data.name} holds power spectra, and this architecture needs IQ")
        classes = len(data.labels)
        self.transform = architecture.transform if is_iq else data.input_kind
        self.network = architecture.build(
            Shape(2 if is_iq else 1, data.framing.frame_length, classes), recipe
        )
        self.head = None
        if data.measures is not None:
            self.head = EmissionHead(
                data.framing, self.network.width, data.measures.shape[1], classes
            )
        # `predict` is given frames at the finest scale, so only those teach the frame logits.
        self.fine_frames = min(data.framing.scales[0][1], data.frames.shape[1])
        self.reconstruction_weight = recipe.reconstruction_weight

    def last_bias_name(self) -> str:
        """The key, in `state_dict`, of the constants that are added to the frame logits."""
        names = self.network.classifier.state_dict(prefix="network.classifier.")
        return [name for name in names if name.endswith(".bias")][-1]

    def features(self, frames: Tensor) -> Tensor:
        """What the frame network takes: (n * k, ...)."""
        features = FEATURES[self.transform](frames.flatten(0, 1))
        learned = self.network.learned_transform
        return features if learned is None else learned(features)

    def per_frame(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """Logits (n, k, classes) and embeddings (n, k, width)."""
        logits, embeddings = self.network(self.features(frames))
        return logits.unflatten(0, frames.shape[:2]), embeddings.unflatten(0, frames.shape[:2])

    def forward(self, frames: Tensor, measures: Tensor) -> Tensor:
        """Each example's logits (n, classes)."""
        logits, embeddings = self.per_frame(frames)
        return logits.mean(dim=1) if self.head is None else self.head.logits(embeddings, measures)

    def loss(self, frames: Tensor, measures: Tensor, targets: Tensor) -> Tensor:
        logits, embeddings, reconstruction = self.network.training_pass(self.features(frames))
        fine = logits.unflatten(0, frames.shape[:2])[:, : self.fine_frames].transpose(1, 2)
        loss = nn.functional.cross_entropy(fine, targets[:, None, None].expand_as(fine[:, 0]))
        if self.head is not None:
            pooled = self.head.logits(embeddings.unflatten(0, frames.shape[:2]), measures)
            loss = nn.functional.cross_entropy(pooled, targets) + FRAME_LOSS_WEIGHT * loss
        if reconstruction is None:
            return loss
        return (1 - self.reconstruction_weight) * loss + self.reconstruction_weight * reconstruction
