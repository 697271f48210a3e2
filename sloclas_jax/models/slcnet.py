"""SLCnet, the paper's network, on packed segments."""

import functools
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from sloclas_jax.features.mfcc import MFCC_WIDTH
from sloclas_jax.geometry import AZIMUTH_BINS
from sloclas_jax.models.layers import Dense, dropout


class Outputs(NamedTuple):
    """For each clip: a score for each degree of azimuth, and a logit for each class."""

    direction: jax.Array | np.ndarray
    classes: jax.Array | np.ndarray


class Block(nn.Module):
    """Dense, batch norm, ReLU, dropout. Training passes `real`, which marks the rows to count."""

    width: int
    dropout_rate: float

    @nn.compact
    def __call__(self, x: jax.Array, real: jax.Array | None) -> jax.Array:
        x = Dense(self.width)(x)
        if real is None:
            return nn.relu(nn.BatchNorm(use_running_average=True)(x))
        x = nn.relu(nn.BatchNorm(use_running_average=False, momentum=0.9)(x, mask=real[:, None]))
        return dropout(self.make_rng("dropout"), x, self.dropout_rate) if self.dropout_rate else x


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


class SLCnet(nn.Module):
    """Two blocks on each segment, a maximum over time, and one more block for each head."""

    class_count: int
    width: int = 1024
    dropout_rate: float = 0.2

    def setup(self) -> None:
        block = functools.partial(Block, self.width, self.dropout_rate)
        self.normalise = Normalise()
        self.trunk = [block(), block()]
        self.direction_block, self.direction_out = block(), Dense(AZIMUTH_BINS)
        if self.class_count:
            self.class_block, self.class_out = block(), Dense(self.class_count)

    def embed(self, features: jax.Array, real: jax.Array | None = None) -> jax.Array:
        x = self.normalise(features)
        for block in self.trunk:
            x = block(x, real)
        return x

    def heads(self, pooled: jax.Array, real: jax.Array | None = None) -> Outputs:
        direction = self.direction_out(self.direction_block(pooled, real))
        if not self.class_count:
            return Outputs(direction, direction[:, :0])
        return Outputs(direction, self.class_out(self.class_block(pooled, real)))

    def __call__(
        self, features: jax.Array, owners: jax.Array, real: jax.Array, *, train: bool = False
    ) -> Outputs:
        """Outputs for each of the `len(real)` clips whose segments are packed in `features`.

        `owners` gives each row's clip, in order; a row of padding has `len(real)`. `real` is
        false for a clip that only fills the batch.
        """
        embedded = self.embed(features, (owners < len(real)) if train else None)
        pooled = jax.ops.segment_max(embedded, owners, len(real), indices_are_sorted=True)
        return self.heads(jnp.where(real[:, None], pooled, 0), real if train else None)
