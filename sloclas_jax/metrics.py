"""The paper's three metrics."""

import numpy as np

from sloclas_jax.geometry import angular_error_deg

TOLERANCE_DEG = 5.0


def direction_metrics(
    estimate_deg: np.ndarray | None, truth_deg: np.ndarray
) -> dict[str, float | None]:
    """Mean error and the share within 5 degrees; None where there is nothing to measure.

    >>> direction_metrics(np.array([359.0, 20.0]), np.array([4.0, 5.0]))
    {'mae_deg': 10.0, 'doa_accuracy': 0.5}
    """
    if estimate_deg is None or not len(truth_deg):
        return {"mae_deg": None, "doa_accuracy": None}
    errors = angular_error_deg(estimate_deg, truth_deg)
    return {
        "mae_deg": float(errors.mean()),
        "doa_accuracy": float(np.mean(errors <= TOLERANCE_DEG)),
    }


def class_accuracy(estimate: np.ndarray | None, truth: np.ndarray) -> float | None:
    """Over the clips whose class index is known, that is, not negative."""
    known = truth >= 0
    if estimate is None or not known.any():
        return None
    return float(np.mean(estimate[known] == truth[known]))


def paper_metrics(
    estimate_deg: np.ndarray | None,
    estimated_class: np.ndarray | None,
    truth_deg: np.ndarray,
    true_class: np.ndarray,
) -> dict[str, float | None]:
    return {
        **direction_metrics(estimate_deg, truth_deg),
        "class_accuracy": class_accuracy(estimated_class, true_class),
    }
