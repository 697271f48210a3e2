"""SLCnet, the paper's network, on packed segments."""

import functools
from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from sloclas_jax.features.bands import Bands
from sloclas_jax.features.framing import segment_spectra
from sloclas_jax.features.mfcc import MFCC_WIDTH
from sloclas_jax.features.stack import stack_kernel, stack_rows
from sloclas_jax.features.steering import Steering
from sloclas_jax.geometry import AZIMUTH_BINS
from sloclas_jax.models.base import Embedding, Model, Outputs
from sloclas_jax.models.layers import Block, Dense


class Normalise(nn.Module):
    """A fixed shift and scale of the input; see `fit_normalisation`."""

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        offset = self.variable("constants", "offset", jnp.zeros, x.shape[-1])
        scale = self.variable("constants", "scale", jnp.ones, x.shape[-1])
        return (x - offset.value) * scale.value


def fit_normalisation(mean: np.ndarray, variance: np.ndarray) -> dict[str, np.ndarray]:
    """Standardises each MFCC dimension. GCC values share one factor, which keeps their peaks."""
    offset, variance = mean.copy(), variance.copy()
    gcc = slice(0, -MFCC_WIDTH)
    offset[gcc], variance[gcc] = 0, variance[gcc].mean() + mean[gcc].var()
    scale = 1 / np.sqrt(np.where(variance > 1e-12, variance, 1))
    return {"offset": offset.astype(np.float32), "scale": scale.astype(np.float32)}


class SLCnet(Model):
    """Two blocks on each segment, a maximum over time, and one more block for each head."""

    class_count: int
    width: int = 1024
    dropout_rate: float = 0.2

    # The direction head is trained towards scores from 0 to 1, so its temperature is small.
    temperatures: ClassVar[dict[str, float]] = {"direction": 0.1, "classes": 2.0}
    kernel = staticmethod(stack_kernel)

    @classmethod
    def measure(cls, chunk: jax.Array, steering: Steering) -> tuple[Bands, jax.Array]:
        spectra = segment_spectra(chunk, steering.settings)
        return steering.measure(spectra), stack_rows(chunk, spectra, steering.settings)

    def setup(self) -> None:
        block = functools.partial(Block, self.width, self.dropout_rate)
        self.normalise = Normalise()
        self.trunk = [block(), block()]
        self.direction_block, self.direction_out = block(), Dense(AZIMUTH_BINS)
        if self.class_count:
            self.class_block, self.class_out = block(), Dense(self.class_count)

    def embed(self, features: jax.Array, real: jax.Array | None = None) -> Embedding:
        x = self.normalise(features)
        for block in self.trunk:
            x = block(x, real)
        return Embedding(x, ())

    def heads(self, pooled: Embedding, real: jax.Array | None = None) -> Outputs:
        direction = self.direction_out(self.direction_block(pooled.peaks, real))
        nothing = direction[:, :0]
        if not self.class_count:
            return Outputs(direction, nothing, nothing)
        return Outputs(direction, self.class_out(self.class_block(pooled.peaks, real)), nothing)
