"""Direction with no training: the steered response, pooled over a clip or an event."""

import functools
from collections.abc import Iterable, Iterator

import jax
import jax.numpy as jnp
import numpy as np

from sloclas_jax.features import tape
from sloclas_jax.features.framing import segment_spectra
from sloclas_jax.features.steering import Steering
from sloclas_jax.geometry import MicArray
from sloclas_jax.settings import FeatureSettings, feature_rate
from sloclas_jax.tracking import activity, headings

NAME = "training-free localiser"
_FLOOR_QUANTILE = 0.1
# A room can send any one frequency astray, however loud, but seldom many at once. Each band of
# this width leaves this share of the doubt.
_DOUBT, _DOUBT_BAND_HZ = 0.6, 190.0
_MOST_CONFIDENCE = 0.995


@functools.cache
def steering_for(array: MicArray, sample_rate: int) -> Steering:
    return Steering(array, FeatureSettings(feature_rate(sample_rate)))


def frame_of(array: MicArray) -> str:
    if array.line_deg is None:
        return "that of the array"
    return (
        f"that of the array, folded into {array.line_deg:g}° to {array.line_deg + 180:g}°,"
        " since a line array cannot tell front from back"
    )


def log_likelihoods(steering: Steering, response: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """From sums over any segments. Echoes err alike all through, so more time adds no certainty."""
    return response / steering.deviation(weights)[..., None]


def confidence(
    steering: Steering,
    scores: np.ndarray,
    weights: np.ndarray,
    heading_deg: np.ndarray,
    *,
    folded: bool,
) -> np.ndarray:
    """The chance that a heading is within 10°: the belief near it, less for a narrow sound."""
    azimuths_deg = headings.BIN_AZIMUTHS_DEG
    close = headings.near(
        steering.array.fold(azimuths_deg) if folded else azimuths_deg, heading_deg
    )
    bands = weights.sum(axis=-1) ** 2 / (weights**2).sum(axis=-1)
    doubt = _DOUBT ** (bands * steering.band_hz / _DOUBT_BAND_HZ)
    return (headings.softmax(scores) * close).sum(axis=-1) * (1 - doubt) * _MOST_CONFIDENCE


@functools.cache
def _band_kernel(steering: Steering) -> tape.Kernel:
    def kernel(chunk: jax.Array, settings: FeatureSettings) -> jax.Array:
        power, coherence = steering.measure(segment_spectra(chunk, settings))
        return jnp.concatenate([power[:, None], coherence], axis=1)

    return kernel


def locate_clips(steering: Steering, clips: Iterable[np.ndarray]) -> Iterator[float]:
    """The azimuth of each clip. A clip has no past, so its floor is its own quietest moments."""
    respond = jax.jit(steering.respond)
    kernel, ones = _band_kernel(steering), np.ones((1, len(steering.bins)), np.float32)
    for rows in tape.map_clips(kernel, clips, steering.settings, len(steering.array)):
        levels_db = activity.level_db(rows[:, 0])
        # The last two segments run off the end, into silence.
        floor_db = np.quantile(levels_db[: max(1, len(rows) - 2)], _FLOOR_QUANTILE, axis=0)
        weights = activity.band_weights(levels_db - floor_db).astype(np.float32)
        pooled = (rows[:, 1:] * weights[:, None]).sum(axis=0, keepdims=True)
        yield float(steering.array.fold(headings.peak_deg(np.asarray(respond(pooled, ones))[0])))
