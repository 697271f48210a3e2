"""Headings from scores round the circle, and the moving average that the filter is judged by."""

from typing import Any

import numpy as np

from sloclas_jax.geometry import AZIMUTH_BINS, angular_error_deg, peak_deg

CONFIDENCE_RADIUS_DEG = 10.0


def mode_deg(beliefs: np.ndarray) -> np.ndarray:
    """The likeliest azimuth. A narrow belief is a parabola only in its logarithm."""
    return peak_deg(np.log(beliefs + 1e-35))


def softmax(scores: np.ndarray) -> np.ndarray:
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def sigmoid(log_odds: Any) -> Any:
    return np.exp(-np.logaddexp(0, -log_odds))


def near(azimuths_deg: np.ndarray, heading_deg: Any) -> np.ndarray:
    """Which azimuths count as right for each heading."""
    return (
        angular_error_deg(azimuths_deg, np.asarray(heading_deg)[..., None]) <= CONFIDENCE_RADIUS_DEG
    )


BIN_AZIMUTHS_DEG = np.arange(AZIMUTH_BINS, dtype=float)


def moving_average_deg(heading_deg: np.ndarray, mask: np.ndarray, *, window: int = 5) -> np.ndarray:
    """The circular mean of the last `window` headings that `mask` marks; NaN before the first.

    >>> moving_average_deg(np.array([350.0, 90.0, 20.0]), np.array([True, False, True])).round()
    array([350., 350.,   5.])
    """
    totals = np.concatenate([[0], np.cumsum(np.exp(1j * np.radians(heading_deg[mask])))])
    seen = np.cumsum(mask)
    mean = totals[seen] - totals[np.maximum(seen - window, 0)]
    return np.where(seen > 0, np.degrees(np.angle(mean)) % 360, np.nan)
