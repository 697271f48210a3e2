"""Temperatures that turn a network's outputs into probabilities."""

import numpy as np

from sloclas_jax.geometry import AZIMUTH_BINS
from sloclas_jax.models.slcnet import Outputs

# The direction head is trained towards scores from 0 to 1, so its temperature is small. With
# little validation data a fit runs to an end of its range, which therefore stays modest.
_DIRECTION = np.geomspace(0.02, 0.5, 57)
_CLASSES = np.geomspace(0.5, 8, 49)
UNFITTED = {"direction": np.float32(0.1), "classes": np.float32(2.0)}


def _best_temperature(scores: np.ndarray, truth: np.ndarray, candidates: np.ndarray) -> np.float32:
    """The one under which the softmax gives the truth the highest likelihood."""
    scores = scores - scores.max(axis=1, keepdims=True)
    true_score = scores[np.arange(len(truth)), truth].mean()
    losses = [np.log(np.exp(scores / t).sum(axis=1)).mean() - true_score / t for t in candidates]
    return np.float32(candidates[np.argmin(losses)])


def fit_temperatures(
    outputs: Outputs, azimuth_deg: np.ndarray, class_index: np.ndarray
) -> dict[str, np.float32]:
    """From the outputs for validation clips."""
    direction, classes = map(np.asarray, outputs)
    bins = np.rint(azimuth_deg).astype(int) % AZIMUTH_BINS
    fitted = {**UNFITTED, "direction": _best_temperature(direction, bins, _DIRECTION)}
    if classes.size:
        fitted["classes"] = _best_temperature(classes, class_index, _CLASSES)
    return fitted
