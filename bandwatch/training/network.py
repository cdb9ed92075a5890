"""What an architecture must provide."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor, nn

from bandwatch.training.recipe import Recipe


@dataclass(frozen=True)
class Shape:
    channels: int  # 2 for IQ, 1 for power spectra
    length: int
    classes: int


class Network(nn.Module):
    """A frame network: `body` embeds features as (n, width), and `classifier` names them."""

    def __init__(
        self,
        body: nn.Module,
        width: int,
        classifier: nn.Module,
        learned_transform: nn.Module | None = None,
    ) -> None:
        super().__init__()
        self.body = body
        self.width = width
        self.classifier = classifier
        self.learned_transform = learned_transform  # runs first, and is exported on its own

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Logits (n, classes) and embeddings (n, width)."""
        embeddings = self.body(features)
        return self.classifier(embeddings), embeddings

    def training_pass(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        """Logits (n, classes, answers), of which each should be right; embeddings (n, width); and
        the reconstruction loss, if the network has one."""
        logits, embeddings = self(features)
        return logits.unsqueeze(2), embeddings, None

    def for_export(self) -> "Network":
        """A network with the same answers, in the form that is best to run."""
        return self


@dataclass(frozen=True)
class Architecture:
    build: Callable[[Shape, Recipe], Network]
    transform: str  # a name in `dsp.transforms.TRANSFORMS`
    paper: Recipe
    best: Recipe
    is_large: bool = False  # worth training in bfloat16 on a GPU
    makes_images: bool = False  # square ones, of a quarter of the frame's length, from IQ only
    frame_length: int | None = None  # if it can take no other
