"""What the page shows of the sound itself: each channel's level, and the two ears' differences."""

import dataclasses
import math

import jax
import numpy as np

from sloclas_jax.audio.samples import as_float
from sloclas_jax.features.gcc import gcc_kernel, peak_lags
from sloclas_jax.settings import FeatureSettings

CLIPPING = 0.99
_FLOOR_DB = -100.0
_LONGEST_DELAY_S, _BAND_HZ = 0.001, (100.0, 7000.0)
_gcc = jax.jit(gcc_kernel, static_argnums=1)


def levels_db(samples: np.ndarray) -> list[float]:
    """Of each channel, relative to full scale."""
    power = as_float(samples).var(axis=0, dtype=float) + 10 ** (_FLOOR_DB / 10)
    return (10 * np.log10(power)).round(1).tolist()


class Meters:
    """Keeps the last segment's worth of samples."""

    def __init__(self, settings: FeatureSettings, channels: int) -> None:
        lags = math.ceil(_LONGEST_DELAY_S * settings.sample_rate)
        self._settings = dataclasses.replace(settings, max_lag=lags, band_hz=_BAND_HZ)
        self._recent = np.zeros((settings.length, channels), np.float32)

    def add(self, piece: np.ndarray) -> None:
        self._recent = np.concatenate(
            [self._recent[len(piece) :], as_float(piece[-len(self._recent) :])]
        )

    def peak(self) -> float:
        return float(np.abs(self._recent).max())

    def levels_db(self) -> list[float]:
        return levels_db(self._recent[-self._settings.hop :])

    def ears(self) -> dict[str, float]:
        """How much sooner, and how much louder, the left ear hears the sound."""
        lag = peak_lags(np.asarray(_gcc(self._recent.T, self._settings)))[0, 0]
        left_db, right_db = levels_db(self._recent)
        return {
            "time_ms": round(-1000 * float(lag) / self._settings.sample_rate, 3),
            "level_db": round(left_db - right_db, 1),
        }
