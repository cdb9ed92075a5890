"""How a network is trained."""

import math
from dataclasses import dataclass, replace

WARM_UP_FRACTION = 0.05
MIN_EPOCH_STEPS = 32
EMISSION_EPOCHS, MIN_EMISSION_STEPS = 20, 1000


@dataclass(frozen=True)
class Recipe:
    epochs: int
    batch_size: int
    learning_rate: float
    weight_decay: float = 0.0
    cosine_decay: bool = False  # after a warm-up; otherwise the rate is constant
    augment: bool = False
    max_gradient_norm: float | None = None
    dropout: float = 0.0
    fit_offsets: bool = False  # see `offsets.py`; only where there is no emission head
    preconditioned: bool = False  # SOAP in place of AdamW
    # These three are the auto-encoder's.
    mask_fraction: float = 0.0
    reconstruction_weight: float = 0.0
    quick_start: bool = False  # see `architectures/dae.py`; only for IQ

    def rate_at(self, progress: float) -> float:
        """The learning rate when `progress`, from 0 to 1, of the steps are done."""
        if not self.cosine_decay:
            return self.learning_rate
        warmth = min(progress / WARM_UP_FRACTION, 1)
        return self.learning_rate * warmth * (1 + math.cos(math.pi * progress)) / 2

    def for_small_set(self, examples: int) -> "Recipe":
        """Smaller batches, where the usual ones would leave an epoch only a few steps."""
        return replace(self, batch_size=min(self.batch_size, max(examples // MIN_EPOCH_STEPS, 16)))

    def for_emissions(self, examples: int) -> "Recipe":
        """An emission is many frames, so it takes fewer to fill a batch, and fewer passes."""
        recipe = replace(self, batch_size=max(self.batch_size // 8, 32)).for_small_set(examples)
        enough = math.ceil(MIN_EMISSION_STEPS * recipe.batch_size / max(examples, 1))
        epochs = max(enough, EMISSION_EPOCHS)
        if self.preconditioned:  # its few epochs are for SOAP, which is untried on emissions
            return replace(recipe, epochs=epochs, preconditioned=False)
        return replace(recipe, epochs=min(self.epochs, epochs))


def tuned(epochs: int, learning_rate: float, batch_size: int = 512) -> Recipe:
    """What every `best` recipe starts from."""
    return Recipe(
        epochs,
        batch_size,
        learning_rate,
        weight_decay=0.05,
        cosine_decay=True,
        augment=True,
        max_gradient_norm=1.0,
        fit_offsets=True,
    )
