"""From a network's outputs to honest probabilities. These work on NumPy and JAX arrays alike."""

from typing import Any, NamedTuple

from sloclas_jax.models.base import Outputs

UNKNOWN = "unknown"
# Log-odds for a model that cannot tell, and so takes every sound for a trained class.
_NEVER = -100.0


class Logits(NamedTuple):
    """For each clip: logits of azimuth and of class, and the log-odds that no class fits it."""

    direction: Any
    classes: Any
    strangeness: Any


def _way(traits: Any, novelty: dict[str, Any]) -> Any:
    """Which way each clip departs from the mean of all sounds."""
    standard = (traits - novelty["mean"]) * novelty["scale"]
    return standard / ((standard**2).sum(axis=-1, keepdims=True) + 1e-9) ** 0.5


def strangeness_cues(outputs: Outputs, novelty: dict[str, Any]) -> Any:
    """`(clips, 3)`: three ways in which each clip may be unlike its likeliest class.

    Its Mahalanobis distance, in units of that class's usual one; how weak that class's logit is;
    and how little it departs from the mean of all sounds the way that class does.
    """
    xp, likeliest = outputs.traits.__array_namespace__(), outputs.classes.argmax(axis=-1)
    offsets = (outputs.traits - novelty["centres"][likeliest]) @ novelty["whitening"]
    distance = xp.log((offsets**2).sum(axis=-1) + 1e-9) - novelty["radii"][likeliest]
    weakness = outputs.classes.mean(axis=-1) - outputs.classes.max(axis=-1)
    alike = _way(outputs.traits, novelty) * _way(novelty["centres"][likeliest], novelty)
    return xp.stack([distance, weakness, -alike.sum(axis=-1)], -1)


def calibrated(outputs: Outputs, calibration: dict[str, Any]) -> Logits:
    """`calibration` is what `training.calibration` fitted."""
    strangeness = 0 * outputs.direction[:, 0] + _NEVER
    if novelty := calibration.get("novelty"):
        strangeness = strangeness_cues(outputs, novelty) @ novelty["weights"] + novelty["offset"]
    return Logits(
        outputs.direction / calibration["direction"],
        outputs.classes / calibration["classes"],
        strangeness,
    )
