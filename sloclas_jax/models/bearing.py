"""The direction branch of `slcnet_plus`: a steered response whose weights are learnt.

No weight belongs to an azimuth, a microphone or a class. The array enters only through templates,
so the network cannot snap to the azimuths that it was trained on, and suits any geometry.
"""

import math
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from sloclas_jax.features.bands import SILENCE, upsampling
from sloclas_jax.features.framing import EXACT, total
from sloclas_jax.features.looks import grid_of
from sloclas_jax.geometry import AZIMUTH_BINS
from sloclas_jax.settings import FeatureSettings

_RINGS = (120, 180, 240, 360)
_MAPS, _ROUNDS, _WIDTH = 6, 2, 48
# Before any learning, the onsets' view counts most.
_FIRST_GAINS = (1, 1 / 6, 0, 0)
# More segments than this are no surer, since a room errs alike all through.
_ENOUGH_SEGMENTS = 24


def ring_size(settings: FeatureSettings) -> int:
    """How many azimuths hold the response, which turns no faster than the top band's phase."""
    turn_rad = (
        2 * np.pi * grid_of(settings).centres_hz[-1] * settings.max_lag / settings.sample_rate
    )
    return next((size for size in _RINGS if size >= 2 * turn_rad + 16), AZIMUTH_BINS)


def shape_of(covariance: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Splits `(..., entries, bands)` into the mean power, and what is left without it."""
    channels = math.isqrt(covariance.shape[-2])
    power = total(covariance[..., channel, :] for channel in range(channels)) / channels
    identity = (np.arange(channels**2) < channels)[:, None]
    shape = (covariance - identity * power[..., None, :]) / (power[..., None, :] + SILENCE)
    return power, shape


class Views(NamedTuple):
    """Sums over segments, for each band. The views favour onsets, nothing, peaks and lulls."""

    shapes: list[jax.Array]
    weights: jax.Array
    levels: jax.Array
    segments: jax.Array


def _level(ratio: jax.Array) -> jax.Array:
    """In steps of about 20 dB, down to -70 dB."""
    return jnp.log(ratio + 1e-7) / 4.6


def _likeness(first: jax.Array, second: jax.Array) -> jax.Array:
    """The mean product of two shapes' entries, scaled so that a plane wave's with itself is 1."""
    entries = first.shape[-2]
    products = first * second
    return total(products[..., e, :] for e in range(entries)) * 2 / (entries - math.isqrt(entries))


def _with_neighbours(values: jax.Array) -> list[jax.Array]:
    """`(..., bands)`, and the mean of each band's two neighbours."""
    padded = jnp.concatenate([values[..., :1], values, values[..., -1:]], axis=-1)
    return [values, (padded[..., 2:] + padded[..., :-2]) / 2]


class Round(nn.Module):
    """Weighs each band and view, sums their responses to a few maps, and scores the azimuths."""

    @nn.compact
    def __call__(self, cues: jax.Array, responses: jax.Array) -> jax.Array:
        clips, bands, views, _ = responses.shape
        hidden = nn.relu(nn.Dense(_WIDTH)(cues))
        share = nn.softmax(nn.Dense(1)(hidden), axis=1)
        whole = jnp.concatenate([hidden.mean(axis=1), (share * hidden).sum(axis=1)], axis=-1)
        hidden = nn.relu(nn.Dense(_WIDTH)(hidden) + nn.Dense(_WIDTH)(whole)[:, None])
        faint = nn.initializers.normal(0.02)
        volume = jnp.exp(4 * jnp.tanh(nn.Dense(views, kernel_init=faint)(hidden) / 4))
        mix = nn.Dense(_MAPS * views, kernel_init=faint)(hidden).reshape(clips, bands, _MAPS, views)
        first = np.zeros((_MAPS, views), np.float32)
        first[0], first[1 : 1 + views] = _FIRST_GAINS, np.eye(views)
        gains = (first + mix) * volume[:, :, None] / bands
        maps = jnp.einsum("cbmv,cbva->cam", gains, responses, precision=EXACT)
        rivals = jnp.concatenate([maps, maps - maps.max(axis=1, keepdims=True)], axis=-1)
        choice = nn.Dense(1, kernel_init=faint)(nn.gelu(nn.Dense(32)(4 * rivals)))
        return 30 * maps[..., 0] + 4 * choice[..., 0]


class Bearing(nn.Module):
    features: FeatureSettings

    def setup(self) -> None:
        self.mask = [nn.Dense(16), nn.Dense(4, kernel_init=nn.initializers.zeros)]
        self.rounds = [Round() for _ in range(_ROUNDS)]

    def _pitch(self, like: jax.Array) -> list[jax.Array]:
        """Each band's frequency, and how far the phase turns across the array there."""
        centres_hz = grid_of(self.features).centres_hz
        turns = centres_hz * self.features.max_lag / self.features.sample_rate
        cues = np.log(centres_hz / 3000), np.tanh(turns) * 3 - 2, centres_hz / 8000 - 1
        return [jnp.broadcast_to(cue.astype(np.float32), like.shape) for cue in cues]

    def embed(self, plain: jax.Array, onset: jax.Array) -> Views:
        (power, plain), (votes, onset) = jax.lax.optimization_barrier(
            (shape_of(plain), shape_of(onset))
        )
        mean = power.mean(axis=-1, keepdims=True)
        heard, uncut = mean > SILENCE, votes.any(axis=-1, keepdims=True)
        power += 1e-9 * mean + SILENCE
        weights = jnp.stack(
            [votes, heard * jnp.ones_like(power), power, uncut * power**-0.5], axis=1
        )
        purity = _likeness(onset, onset)
        cues = [
            *_with_neighbours(_level(power / (mean + SILENCE)) + 1),
            *_with_neighbours(_level(votes) + 1),
            *_with_neighbours(2 * purity),
            2 * _likeness(plain, plain),
            2 * _likeness(plain, onset),
            jnp.broadcast_to(_level(votes.mean(axis=-1, keepdims=True)) + 1, power.shape),
            *self._pitch(power)[:2],
        ]
        trust = self.mask[1](nn.relu(self.mask[0](jnp.stack(cues, axis=-1))))
        weights *= jnp.exp(4 * jnp.tanh(trust.swapaxes(1, 2) / 2))
        shapes = [
            weights[:, view, None] * shape for view, shape in enumerate([onset, *[plain] * 3])
        ]
        levels = jnp.stack([power, uncut * jnp.log(power), votes], axis=1)
        return Views(shapes, weights, levels, jnp.concatenate([heard, uncut], axis=1) * 1.0)

    @nn.compact
    def head(self, views: Views) -> jax.Array:
        """`(clips, 360)` logits."""
        shapes = jnp.stack(views.shapes, axis=1)
        size, (_, count, entries, bands) = ring_size(self.features), shapes.shape
        templates = self.variable("constants", "templates", jnp.zeros, (bands, entries, size))
        prior = self.variable("constants", "prior", jnp.zeros, AZIMUTH_BINS)
        # The gradient of a quotient squares its divisor, so each is brought near 1 first.
        scale = jax.lax.stop_gradient(1 / (views.weights + SILENCE))
        shapes = shapes * scale[:, :, None] / (views.weights * scale + 1e-6)[:, :, None]
        # The barrier keeps XLA from folding the transpose into slower loops.
        by_band = jax.lax.optimization_barrier(shapes.transpose(3, 0, 1, 2))
        responses = jnp.einsum(
            "bcve,bea->bcva", by_band, templates.value, precision=EXACT
        ).swapaxes(0, 1)

        heard, uncut = jnp.maximum(views.segments, 1).T[..., None]
        power, logs, votes = views.levels.swapaxes(0, 1)
        power = power / heard + SILENCE
        usual = jnp.where(views.segments[:, 1:] > 0, jnp.exp(logs / uncut), power)
        mean = power.mean(axis=-1, keepdims=True)
        spread = power / (power * np.sqrt(np.arange(1, bands + 1))).mean(axis=-1, keepdims=True)
        best, shapes = jax.lax.stop_gradient((responses, shapes))
        best = best.max(axis=-1)
        cues = [
            *_with_neighbours(_level(power / mean) + 1),
            jnp.tanh(spread / 4),
            *_with_neighbours(2 * _level(power / (usual + SILENCE))),
            *_with_neighbours(_level(votes / heard) + 1),
            _level(views.weights[:, 0] / heard) + 1,
            _level(views.weights[:, 1] / heard),
            *(
                2 * _likeness(shapes[:, i], shapes[:, j])
                for i in range(count)
                for j in range(i + 1)
            ),
            jnp.broadcast_to(jnp.log(heard.clip(max=_ENOUGH_SEGMENTS) / 8), power.shape),
            *self._pitch(power),
        ]
        known = jnp.concatenate([jnp.stack(cues, axis=-1), 2 * best], axis=-1)

        # Each later round also sees how well every band agrees with the answer so far.
        scores, allowed = jnp.zeros((len(power), size)), prior.value[np.arange(size) * 360 // size]
        for weigh in self.rounds:
            belief = nn.softmax(scores / 2 + allowed)
            agreement = jnp.einsum("cbva,ca->cbv", responses, belief)
            scores += weigh(jnp.concatenate([known, 2 * agreement], axis=-1), responses)
        return jnp.dot(scores, upsampling(size, AZIMUTH_BINS), precision=EXACT) + prior.value
