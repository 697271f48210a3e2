"""The class branch of `slcnet_plus`: statistics of a log-mel patch, pooled with attention.

A corpus has many clips but few distinct sounds. On so few, fixed statistics of texture generalise
better than learnt convolutions do, and cost a fraction as much.
"""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from sloclas_jax.features.bands import SILENCE
from sloclas_jax.features.framing import total
from sloclas_jax.models.layers import Block, Dense

_RANGE = 1e-7
_WIDTH, _DROPOUT_RATE = 192, 0.2


class Moments(NamedTuple):
    """Sums over segments. `even` and `loud` are weighted embeddings, each after its weight."""

    even: jax.Array
    squares: jax.Array
    loud: jax.Array
    levels: jax.Array
    segments: jax.Array


def _groups(values: jax.Array, size: int) -> jax.Array:
    """The means of runs of neighbouring bands."""
    return values.reshape(len(values), -1, size).mean(axis=-1)


def _over_time(values: jax.Array) -> jax.Array:
    return total(values[:, frame] for frame in range(values.shape[1])) / values.shape[1]


def _root(values: jax.Array) -> jax.Array:
    return jnp.sign(values) * jnp.sqrt(jnp.abs(values))


def envelope(level: jax.Array, spectrum: jax.Array) -> jax.Array:
    """The spectrum's shape, and how far each part moves. `level` is `(rows, frames, bands)`."""
    mean, step = _over_time(level), jnp.diff(level, axis=1)
    across = jnp.diff(level, axis=2, prepend=level[..., :1])
    cues = [
        3 * (spectrum - mean),
        3 * jnp.sqrt(_over_time((level - mean[:, None]) ** 2)),
        5 * _over_time(abs(step)),
        2 * step.max(axis=1),
        2 * step.min(axis=1),
        5 * _over_time(abs(across)),
        5 * abs(jnp.diff(spectrum, axis=1, prepend=spectrum[:, :1])),
    ]
    return jnp.concatenate([spectrum, *(_groups(cue, 4) for cue in cues)], axis=-1)


def texture(level: jax.Array) -> jax.Array:
    """How long harmonics and swells last, whether bands swell together, and how abruptly."""
    frames = level.shape[1]
    ripple = level - total(jnp.roll(level, shift, axis=2) for shift in range(-2, 3)) / 5
    swell, step = level - _over_time(level)[:, None], jnp.diff(level, axis=1)
    ripple, swell = jax.lax.optimization_barrier((ripple, swell))
    products = [
        *(ripple[:, lag:] * ripple[:, : frames - lag] for lag in (0, 1, 2, 4, 8)),
        *(swell[:, lag:] * swell[:, : frames - lag] for lag in (1, 2, 3, 5, 8)),
        *(swell * jnp.roll(swell, shift, axis=2) for shift in (2, 8)),
        swell**3,
        step**3,
    ]
    return 3 * _root(_groups(jnp.concatenate([_over_time(each) for each in products], axis=-1), 8))


class Timbre(nn.Module):
    class_count: int

    def setup(self) -> None:
        self.blocks = [Block(width, 0.0) for width in (128, 96, _WIDTH)]
        self.attention, self.dynamics = Dense(2), Dense(96)
        self.class_out = Dense(self.class_count)

    def embed(self, mel: jax.Array, real: jax.Array | None) -> Moments:
        spectrum = _over_time(mel)
        power = spectrum.sum(axis=-1, keepdims=True)
        heard, power = power > SILENCE, power + SILENCE
        level = jax.lax.optimization_barrier(jnp.log10(mel / power[..., None] + _RANGE) / 1.5 + 2)
        cues = envelope(level, jnp.log10(spectrum / power + _RANGE) / 1.5 + 2), texture(level)
        real = None if real is None else real & heard[:, 0]
        hidden = [block(cue, real) for block, cue in zip(self.blocks, cues, strict=False)]
        embedded = self.blocks[-1](jnp.concatenate(hidden, axis=-1), real)
        even, loud = jnp.split(heard * jnp.exp(3 * jnp.tanh(self.attention(embedded) / 3)), 2, -1)
        padded = jnp.concatenate([jnp.ones_like(power), embedded], axis=-1)
        coarse = jnp.concatenate([4 * _groups(spectrum, 4) + _RANGE * power, power], axis=-1)
        logs = jnp.log10(coarse + SILENCE)
        levels = heard[:, None] * jnp.stack([coarse, logs, logs**2], axis=1)
        loud *= jnp.sqrt(power)
        return Moments(even * padded, even * embedded**2, loud * padded, levels, heard * 1.0)

    def head(self, moments: Moments, real: jax.Array | None) -> tuple[jax.Array, jax.Array]:
        """Class logits, and the traits that they are made from."""

        def mean(sums: jax.Array, weight: jax.Array) -> jax.Array:
            # The gradient of a quotient squares its divisor, so that is brought near 1 first.
            scale = jax.lax.stop_gradient(1 / (weight + SILENCE))
            return sums * scale / (weight * scale + 1e-6)

        def deviation(mean: jax.Array, square: jax.Array) -> jax.Array:
            return jnp.sqrt(jnp.maximum(square - mean**2, 0) + 1e-3)

        even, loud = (mean(sums[:, 1:], sums[:, :1]) for sums in (moments.even, moments.loud))
        power, logs, squares = moments.levels.swapaxes(0, 1) / jnp.maximum(moments.segments, 1)
        level = jnp.log10(power + SILENCE)
        cues = [deviation(logs, squares), level - logs, (level - level[:, -1:]) / 2 + 1]
        dynamics = 2 * jnp.concatenate(cues, axis=-1) * (moments.segments > 0)
        spread = deviation(even, mean(moments.squares, moments.even[:, :1]))
        pooled = jnp.concatenate([even, loud, spread, nn.relu(self.dynamics(dynamics))], axis=-1)
        if real is not None:
            kept = jax.random.bernoulli(self.make_rng("dropout"), 1 - _DROPOUT_RATE, pooled.shape)
            pooled *= kept / (1 - _DROPOUT_RATE)
        return self.class_out(pooled), pooled
