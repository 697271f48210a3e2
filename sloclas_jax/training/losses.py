"""The losses. Each function gives one value a clip."""

import chex
import jax
import jax.numpy as jnp
import optax

from sloclas_jax.geometry import AZIMUTH_BINS, angular_error_deg, peak_deg
from sloclas_jax.models.base import Outputs

TARGET_WIDTH_DEG = 8.0
_PEAK_WIDTH_DEG = 2.0


def direction_target(azimuth_deg: jax.Array) -> jax.Array:
    """The paper's equation 2, on circular distance: 1 at the truth, and 1/e at 8° from it."""
    distance_deg = angular_error_deg(jnp.arange(AZIMUTH_BINS), azimuth_deg[..., None])
    return jnp.exp(-((distance_deg / TARGET_WIDTH_DEG) ** 2))


def multitask_loss(
    outputs: Outputs, azimuth_deg: jax.Array, class_index: jax.Array, *, doa_weight: float
) -> jax.Array:
    """λ times the mean squared error over the azimuths, plus 1 - λ times the cross-entropy."""
    chex.assert_equal_shape([azimuth_deg, class_index])
    loss = jnp.zeros_like(azimuth_deg)
    if doa_weight > 0:
        errors = optax.squared_error(outputs.direction, direction_target(azimuth_deg))
        loss += doa_weight * errors.mean(axis=-1)
    if doa_weight < 1:
        entropy = optax.softmax_cross_entropy_with_integer_labels(outputs.classes, class_index)
        loss += (1 - doa_weight) * entropy
    return loss


def bearing_loss(logits: jax.Array, azimuth_deg: jax.Array) -> jax.Array:
    """Cross-entropy finds the right lobe, and the error of the peak between bins sharpens it."""
    distance_deg = angular_error_deg(jnp.arange(AZIMUTH_BINS), azimuth_deg[..., None])
    target = jax.nn.softmax(-0.5 * (distance_deg / _PEAK_WIDTH_DEG) ** 2)
    error_deg = angular_error_deg(peak_deg(logits), azimuth_deg)
    return optax.softmax_cross_entropy(logits, target) + jnp.log1p(
        jnp.hypot(error_deg.clip(max=8), 0.1)
    )
