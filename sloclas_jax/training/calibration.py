"""Fitting what turns a network's outputs into probabilities, and tells it an unknown sound."""

from typing import Any, NamedTuple

import numpy as np

from sloclas_jax.geometry import AZIMUTH_BINS
from sloclas_jax.models.base import Outputs
from sloclas_jax.models.confidence import strangeness_cues

# Each temperature is sought within this factor of the model's usual one, which counts for as
# much as this many validation sounds.
_RANGE, _USUAL_SOUNDS = np.geomspace(0.25, 4, 65), 100
# The covariance of a few hundred sounds needs this much of its mean variance added all round.
_SHRINKAGE, _LEAST_DEVIATION = 3.0, 0.1
_CUE_WEIGHTS = np.array([1.0, 0.5, 1.25])
# This share of the rightly classed validation clips lie past the threshold.
_FALSE_ALARMS, _LEAST_CLIPS = 0.05, 8
# A sound is never unknown within this many deviations of the training clips' mean.
_LEAST_THRESHOLD = 1.5
# An event is not cut as a clip is, and may be in other noise, so it gets this many more.
_MARGIN = 0.25


class Heard(NamedTuple):
    """A model's outputs for some clips, and their labels."""

    outputs: Outputs
    azimuth_deg: np.ndarray
    class_index: np.ndarray


def _best_temperature(scores: Any, truth: np.ndarray, usual: float, sounds: int) -> np.float32:
    """The one under which the softmax gives the truth the highest likelihood, drawn to `usual`."""
    scores = scores - scores.max(axis=1, keepdims=True)
    true_score = scores[np.arange(len(truth)), truth].mean()
    losses = [
        np.log(np.exp(scores / t).sum(axis=1)).mean() - true_score / t for t in usual * _RANGE
    ]
    return np.float32(usual * _RANGE[np.argmin(losses)] ** (sounds / (sounds + _USUAL_SOUNDS)))


def fit_temperatures(usual: dict[str, float], validation: Heard, sounds: int) -> dict[str, Any]:
    """`sounds` counts the distinct sounds among the clips: copies of one are no more evidence."""
    direction, classes, _ = validation.outputs
    bins = np.rint(validation.azimuth_deg).astype(int) % AZIMUTH_BINS
    fitted = {"direction": _best_temperature(direction, bins, usual["direction"], len(bins))}
    if classes.size:
        truth = validation.class_index
        fitted["classes"] = _best_temperature(classes, truth, usual["classes"], sounds)
    return fitted


def fit_novelty(training: Heard, validation: Heard | None) -> dict[str, np.ndarray]:
    """Where each class lies among the model's traits, and how far is too far."""
    traits, truth = np.asarray(training.outputs.traits, float), training.class_index
    members = truth == np.arange(training.outputs.classes.shape[1])[:, None]
    shares = members / members.sum(axis=1, keepdims=True).clip(1)
    centres = shares @ traits
    offsets = traits - centres[truth]
    variances, axes = np.linalg.eigh(offsets.T @ offsets / len(offsets))
    whitening = axes / np.sqrt(variances + _SHRINKAGE * variances.mean() + 1e-9)
    radii = shares @ np.log(((offsets @ whitening) ** 2).sum(axis=-1) + 1e-9)
    novelty = {"centres": centres, "whitening": whitening, "radii": radii}
    deviations = traits.std(axis=0)
    novelty["mean"] = traits.mean(axis=0)
    novelty["scale"] = 1 / (deviations + _LEAST_DEVIATION * deviations.mean() + 1e-9)

    cues = strangeness_cues(training.outputs, novelty)
    weights = _CUE_WEIGHTS / (cues.std(axis=0) + 1e-6)
    weights /= (cues @ weights).std() + 1e-6
    threshold = (cues @ weights).mean() + _LEAST_THRESHOLD
    if validation:
        right = validation.outputs.classes.argmax(axis=-1) == validation.class_index
        if right.sum() >= _LEAST_CLIPS:
            scores = strangeness_cues(validation.outputs, novelty)[right] @ weights
            threshold = max(threshold, np.quantile(scores, 1 - _FALSE_ALARMS))
    novelty |= {"weights": weights, "offset": -threshold - _MARGIN}
    return {name: np.asarray(value, np.float32) for name, value in novelty.items()}
