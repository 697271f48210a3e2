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


def strangeness_cues(outputs: Outputs, novelty: dict[str, Any]) -> Any:
    """`(clips, 2)`: how far each is from its likeliest class, and how weak that class's logit is.

    The distance is Mahalanobis's, in units of that class's usual one.
    """
    xp, likeliest = outputs.traits.__array_namespace__(), outputs.classes.argmax(axis=-1)
    offsets = (outputs.traits - novelty["centres"][likeliest]) @ novelty["whitening"]
    distance = xp.log((offsets**2).sum(axis=-1) + 1e-9) - novelty["radii"][likeliest]
    return xp.stack([distance, outputs.classes.mean(axis=-1) - outputs.classes.max(axis=-1)], -1)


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
