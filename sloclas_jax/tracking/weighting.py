"""How much each band's vote counts. These work on NumPy and JAX arrays alike."""

from typing import Any

import numpy as np

from sloclas_jax.features.bands import SILENCE
from sloclas_jax.features.steering import Steering

RUMBLE_HZ = 280.0
# Each weight ramps between two levels in dB, over a least value.
RISE_DB, _FLOOR_WEIGHT = (3.0, 11.0), 0.002
_ONSET_DB, _DECAY_WEIGHT = (-2.0, 10.0), 0.05
_IMAGE_DB = (-50.0, -40.0)


def level_db(power: Any) -> Any:
    return 10 * power.__array_namespace__().log10(power + SILENCE)


def _ramp(values: Any, ends: tuple[float, float]) -> Any:
    return ((values - ends[0]) / (ends[1] - ends[0])).clip(0, 1)


def salience(height_db: Any) -> Any:
    """From each band's height above the noise floor."""
    return _FLOOR_WEIGHT + _ramp(height_db, RISE_DB)


def precedence(step_db: Any) -> Any:
    """From each band's change since the segment before: onsets are direct sound, decays echoes."""
    return _DECAY_WEIGHT + _ramp(step_db, _ONSET_DB)


def presence(steering: Steering, levels_db: Any) -> Any:
    """0 for bands so far below the strongest that they may be a resampler's images of it."""
    above_rumble = levels_db[..., np.searchsorted(steering.centres_hz, RUMBLE_HZ) :]
    return _ramp(levels_db - above_rumble.max(axis=-1, keepdims=True), _IMAGE_DB)
