"""What training and scoring ask of every model."""

from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from sloclas_jax.features.bands import Bands
from sloclas_jax.features.framing import EXACT, segment_spectra
from sloclas_jax.features.steering import Steering
from sloclas_jax.geometry import MicArray
from sloclas_jax.settings import FeatureSettings


class Embedding(NamedTuple):
    """A row a segment. Over a clip or an event, `peaks` are pooled by maximum and `sums` added."""

    peaks: Any
    sums: Any


class Outputs(NamedTuple):
    """For each clip: a score for each degree of azimuth, and a logit for each class.

    `traits` place a sound in a space where an unknown one lies far from every class. A model that
    always names a trained class has none.
    """

    direction: Any
    classes: Any
    traits: Any


class Model(nn.Module):
    """A kernel gives each segment's features, `embed` maps those, and `heads` judges a pool.

    In training, `embed` and `heads` are given `real`, which marks the rows that are not padding.
    """

    # Whether training keeps the audio, to augment it, or else the features, computed once.
    keeps_audio: ClassVar[bool] = False
    # Whether it was made to stand noise and a narrower band than it was trained on.
    robust: ClassVar[bool] = False
    # The usual softmax temperatures, from which a fit on little data does not stray far.
    temperatures: ClassVar[dict[str, float]] = {"direction": 1.0, "classes": 1.0}

    @staticmethod
    def kernel(chunk: jax.Array, settings: FeatureSettings) -> Any:
        raise NotImplementedError

    @staticmethod
    def steering(array: MicArray, settings: FeatureSettings) -> Steering:
        """What the scorer detects sounds with."""
        return Steering.on_segments(array, settings)

    @classmethod
    def measure(cls, chunk: jax.Array, steering: Steering) -> tuple[Bands, Any]:
        """The steering's bands, and the kernel's features. A model may get both from one FFT."""
        spectra = segment_spectra(chunk, steering.settings)
        return steering.measure(spectra), cls.kernel(chunk, steering.settings)

    @staticmethod
    def azimuth_deg(direction: np.ndarray) -> np.ndarray:
        return np.argmax(direction, axis=-1).astype(float)

    def embed(self, features: Any, real: jax.Array | None = None) -> Embedding:
        raise NotImplementedError

    def heads(self, pooled: Embedding, real: jax.Array | None = None) -> Outputs:
        raise NotImplementedError

    def __call__(
        self, features: Any, owners: jax.Array, real: jax.Array, *, train: bool = False
    ) -> Outputs:
        """Outputs for each of the `len(real)` clips whose segments are packed in `features`.

        `owners` gives each row's clip; a row of padding has `len(real)`. `real` is false for a
        clip that only fills the batch.
        """
        peaks, sums = self.embed(features, (owners < len(real)) if train else None)
        peaks = jnp.where(real[:, None], jax.ops.segment_max(peaks, owners, len(real)), 0)
        members = owners == jnp.arange(len(real))[:, None]
        sums = jax.tree.map(
            lambda part: jnp.tensordot(members * 1.0, part, 1, precision=EXACT), sums
        )
        return self.heads(Embedding(peaks, sums), real if train else None)
