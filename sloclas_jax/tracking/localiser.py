"""Direction with no training: the steered response, pooled over a clip or an event."""

import functools
from collections.abc import Iterable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from sloclas_jax.features import tape
from sloclas_jax.features.framing import segment_spectra
from sloclas_jax.features.steering import Steering
from sloclas_jax.geometry import MicArray, peak_deg
from sloclas_jax.settings import FeatureSettings, feature_rate
from sloclas_jax.tracking import headings, weighting

NAME = "training-free localiser"
_FLOOR_QUANTILE = 0.1
# A logistic fit in simulated rooms: see benchmarks/confidence.py.
_COEFFICIENTS = np.array([0.17, 2.05, 4.98, 6.3])
_ENOUGH_KHZ = 0.9
_SHARP_FROM = 20.0


@functools.cache
def steering_for(array: MicArray, sample_rate: int) -> Steering:
    return Steering.on_segments(array, FeatureSettings(feature_rate(sample_rate)))


def frame_of(array: MicArray, whose: str | None = None, *, folded: bool = True) -> str:
    whose = whose or f"that of the {'head' if array.is_head else 'array'}"
    if array.line_deg is None or not folded:
        return whose
    if array.is_head:
        return f"{whose}, folded into the front half"
    return (
        f"{whose}, folded into {array.line_deg:g}° to {array.line_deg + 180:g}°,"
        " since a line array cannot tell front from back"
    )


def log_likelihoods(steering: Steering, response: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """From sums over any segments. Echoes err alike all through, so more time adds no certainty."""
    return response / steering.deviation(weights)[..., None]


def sharpened(scores: Any) -> Any:
    """Log-likelihoods for tracking, where only the errors that change each segment matter.

    For a clear source those are tiny, and a broad likelihood would only make the filter lag.
    """
    return scores * (scores.max(axis=-1, keepdims=True) / _SHARP_FROM).clip(1) ** 2


def cues(
    steering: Steering,
    response: np.ndarray,
    weights: np.ndarray,
    scores: np.ndarray,
    close: np.ndarray,
) -> np.ndarray:
    """What tells whether the truth is among the `close` azimuths, as logarithms.

    The odds that the scores give; the sound's bandwidth in kHz, since a room can send any one
    frequency astray; and its coherence, which echoes and wind lack. Last comes a constant 1.
    """
    belief = (headings.softmax(scores) * close).sum(axis=-1).clip(1e-4, 0.99)
    bands = weights.sum(axis=-1) ** 2 / (weights**2).sum(axis=-1)
    coherence = np.where(close, response, 0).max(axis=-1) / (weights * steering.scatter).sum(
        axis=-1
    )
    values = belief / (1 - belief), bands * steering.band_hz / 1000, coherence.clip(1e-3, 0.5)
    return np.stack([*map(np.log, values), np.ones_like(belief)], axis=-1)


def confidence(found: np.ndarray) -> np.ndarray:
    """The chance of being within 10°, from `cues`.

    It is never more than the scores allow, which may have rival peaks, and is low for any tone.
    """
    log_odds = np.minimum(found @ _COEFFICIENTS, found[..., 0])
    return np.minimum(headings.sigmoid(log_odds), np.exp(found[..., 1]) / _ENOUGH_KHZ)


@functools.cache
def _band_kernel(steering: Steering) -> tape.Kernel:
    def kernel(chunk: jax.Array, settings: FeatureSettings) -> jax.Array:
        power, coherence, _ = steering.measure(segment_spectra(chunk, settings))
        return jnp.concatenate([power[:, None], coherence], axis=1)

    return kernel


def locate_clips(steering: Steering, clips: Iterable[np.ndarray]) -> Iterator[float]:
    """The azimuth of each clip. A clip has no past, so its floor is its own quietest moments."""
    respond = jax.jit(steering.respond)
    kernel, ones = _band_kernel(steering), np.ones((1, steering.grid.bands), np.float32)
    for rows in tape.map_clips(kernel, clips, steering.settings, len(steering.array)):
        levels_db = weighting.level_db(rows[:, 0])
        # The last two segments run off the end, into silence.
        floor_db = np.quantile(levels_db[: max(1, len(rows) - 2)], _FLOOR_QUANTILE, axis=0)
        weights = weighting.salience(levels_db - floor_db) * weighting.presence(steering, levels_db)
        weights *= weighting.precedence(np.diff(levels_db, axis=0, prepend=floor_db[None]))
        pooled = (rows[:, 1:] * weights[:, None]).sum(axis=0, keepdims=True)
        yield float(steering.array.fold(peak_deg(np.asarray(respond(pooled, ones))[0])))
