"""The paper's three metrics, and our own."""

from typing import Literal

import numpy as np

from sloclas_jax.geometry import angular_error_deg

TOLERANCE_DEG = 5.0
# What a method's azimuths are: an array's, a head's, or only a head's left and right.
Hearing = Literal["array", "head", "sides"]
# Nearer than this to an ear, front and back are too close together to count as confused.
_BESIDE_DEG = 15.0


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


def side_accuracy(estimate_deg: np.ndarray | None, truth_deg: np.ndarray) -> float | None:
    """Left or right, over the sources that are off the median plane."""
    aside = truth_deg % 180 != 0
    if estimate_deg is None or not aside.any():
        return None
    return float(np.mean((estimate_deg[aside] < 180) == (truth_deg[aside] < 180)))


def front_back_errors(estimate_deg: np.ndarray, truth_deg: np.ndarray) -> float | None:
    """The share of estimates on the wrong side of the ears' axis. Both are relative to the head.

    >>> front_back_errors(np.array([150.0, 20.0, 80.0]), np.array([30.0, 30.0, 100.0]))
    0.5
    """
    from_nose_deg = angular_error_deg(truth_deg, 0)
    clear = abs(from_nose_deg - 90) >= _BESIDE_DEG
    confused = (angular_error_deg(estimate_deg, 0) < 90) != (from_nose_deg < 90)
    return float(confused[clear].mean()) if clear.any() else None


def calibration_error(probability: np.ndarray, right: np.ndarray, bins: int = 10) -> float | None:
    """The expected gap between the stated chance of being right and the share that are.

    >>> calibration_error(np.array([0.75, 0.75]), np.array([True, False]))
    0.25
    """
    if not len(right):
        return None
    gaps = np.bincount((probability * bins).astype(int).clip(max=bins - 1), probability - right)
    return float(np.abs(gaps).sum() / len(right))


def auroc(score: np.ndarray, positive: np.ndarray) -> float | None:
    """The chance that a positive scores above a negative. A tie counts half.

    >>> auroc(np.array([1, 2, 2, 3]), np.array([False, False, True, True]))
    0.875
    """
    negatives = np.sort(score[~positive])
    if not (len(negatives) and positive.any()):
        return None
    ranks = [np.searchsorted(negatives, score[positive], side) for side in ("left", "right")]
    return float(np.mean(ranks) / len(negatives))


def paper_metrics(
    estimate_deg: np.ndarray | None,
    estimated_class: np.ndarray | None,
    truth_deg: np.ndarray,
    true_class: np.ndarray,
    hearing: Hearing = "array",
) -> dict[str, float | None]:
    return {
        **direction_metrics(None if hearing == "sides" else estimate_deg, truth_deg),
        "class_accuracy": class_accuracy(estimated_class, true_class),
        "side_accuracy": side_accuracy(None if hearing == "array" else estimate_deg, truth_deg),
    }
