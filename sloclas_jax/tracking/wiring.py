"""Channels that are wired wrongly, which would give confident and wrong directions."""

import jax
import jax.numpy as jnp
import numpy as np

from sloclas_jax.features.bands import Bands
from sloclas_jax.features.steering import Steering
from sloclas_jax.tracking.activity import Evidence

# Wherever diffuse sound is this coherent, any real sound is in phase on both microphones.
_IN_PHASE = 0.7
_IDENTICAL = 0.9999
# A noiseless source square on to a pair makes it identical too, but then a direction fits well.
_GOOD_FIT = 0.6
_FAULTY_SHARE = 0.5


def symptoms(steering: Steering, bands: Bands, evidence: Evidence) -> jax.Array:
    """`(segments, 2, pairs)`: whether each pair looks opposed, and whether it looks copied."""
    in_phase = (steering.diffuse > _IN_PHASE).astype(np.float32)
    real = bands.coherence[:, : len(in_phase)]
    opposed = (real * in_phase).sum(axis=-1) < -0.4 * in_phase.sum(axis=-1)
    fit = evidence.response.max(axis=-1) / (evidence.weights * steering.scatter).sum(axis=-1)
    copied = (real.mean(axis=-1) > _IDENTICAL) & (fit < _GOOD_FIT)[:, None]
    return jnp.stack([opposed, copied], axis=1)


def diagnose(shares: np.ndarray, channels: tuple[int, ...]) -> str | None:
    """What is wrong, from the share of a recording's segments that showed each symptom."""
    for faulty, fault in zip(
        shares > _FAULTY_SHARE, ("opposite polarity", "the same signal"), strict=True
    ):
        if faulty.any():
            first, second = (
                np.take(channels, side[faulty]) for side in np.triu_indices(len(channels), 1)
            )
            pairs = ", ".join(f"{a} and {b}" for a, b in zip(first[:3], second[:3], strict=True))
            return f"channels {pairs} have {fault}, so any direction would be wrong"
    return None
