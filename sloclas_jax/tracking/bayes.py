"""A discrete Bayes filter and smoother on the circle.

Bin k of n stands for the azimuth 360 k / n. Arrays are `(..., steps, bins)`, and any leading axes
are separate recordings.
"""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from sloclas_jax.errors import require
from sloclas_jax.geometry import AZIMUTH_BINS, angular_error_deg, turned
from sloclas_jax.settings import HOP_S, FilterSettings

_DEFAULTS = FilterSettings()
# Taps of the drift below this share of its peak are lost in float32 anyway.
_NEGLIGIBLE = 1e-9
# No bin's prior is quite zero, so that no observation is impossible.
_LEAST_PRIOR = 1e-30


class Filtered(NamedTuple):
    """The belief after each step, and the last of them, from which the next block goes on."""

    beliefs: jax.Array
    state: jax.Array


def drift_kernel(bins: int, step_s: float, settings: FilterSettings) -> np.ndarray:
    """The chance of moving on by each number of bins in one step, wrapped round the circle."""
    deviation_deg = max(settings.drift_deg * math.sqrt(step_s), 1e-6)
    turns = min(math.ceil(20 * deviation_deg / 360), 1000)
    moves = np.abs(np.arange(-turns * bins, (turns + 1) * bins)) * 360 / bins / deviation_deg
    density = np.exp(
        -(moves**2) / 2 if settings.drift_kernel == "gaussian" else -math.sqrt(2) * moves
    )
    wrapped = density.reshape(-1, bins).sum(axis=0)
    return wrapped / wrapped.sum()


def predict(belief: jax.Array, step_s: float, settings: FilterSettings) -> jax.Array:
    """The belief one step later.

    The transition matrix is circulant and nearly all zero, so its product is a short sum of
    shifted copies.
    """
    bins = len(belief)
    kernel, jump = drift_kernel(bins, step_s, settings), -math.expm1(-settings.jumps_per_s * step_s)
    shifts = [
        s for s in range(-(bins // 2), (bins + 1) // 2) if kernel[s] > _NEGLIGIBLE * kernel[0]
    ]
    # The barrier has the ring built once, so that the sum is a plain vectorised loop.
    ring = jax.lax.optimization_barrier(jnp.concatenate([belief] * 3))
    moved = [float((1 - jump) * kernel[s]) * ring[bins - s : 2 * bins - s] for s in shifts]
    return sum(moved[1:], moved[0]) + max(jump / bins, _LEAST_PRIOR)


def condition(prior: jax.Array, likelihood: jax.Array) -> jax.Array:
    posterior = prior * likelihood
    return posterior / posterior.sum(axis=-1, keepdims=True)


def _likelihoods(
    log_likelihoods: jax.Array, mask: jax.Array, yaw_deg: jax.Array | None
) -> jax.Array:
    """In the world's frame, peaking near 1; flat where a step says nothing."""
    peak = log_likelihoods.max(axis=-1, keepdims=True)
    likelihoods = jnp.exp(log_likelihoods - peak)
    usable = mask[:, None] & jnp.isfinite(likelihoods.sum(axis=-1, keepdims=True))
    likelihoods = jnp.where(usable, likelihoods, 1)
    return likelihoods if yaw_deg is None else turned(likelihoods, yaw_deg)


def _forward(
    likelihoods: jax.Array,
    state: jax.Array,
    restart: jax.Array,
    step_s: float,
    settings: FilterSettings,
) -> Filtered:
    def step(belief: jax.Array, inputs: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        likelihood, fresh = inputs
        prior = jnp.where(fresh, 1, predict(belief, step_s, settings))
        belief = condition(prior, likelihood)
        return belief, belief

    state, beliefs = jax.lax.scan(step, state, (likelihoods, restart))
    return Filtered(beliefs, state)


@functools.partial(jax.jit, static_argnames=["step_s", "settings", "smooth"])
def _track(
    log_likelihoods: ArrayLike,
    mask: ArrayLike | None,
    yaw_deg: ArrayLike | None,
    state: ArrayLike | None,
    restart: ArrayLike | None,
    *,
    step_s: float,
    settings: FilterSettings,
    smooth: bool,
) -> Filtered:
    scores = jnp.asarray(log_likelihoods, jnp.float32)
    require(scores.ndim >= 2, f"log_likelihoods must be (..., steps, bins), not {scores.shape}")
    require(step_s > 0, f"step_s must be positive, not {step_s}")
    *batch, steps, bins = scores.shape

    def given(name: str, value: ArrayLike | None, default: ArrayLike, size: int) -> jax.Array:
        shape = (*batch, size)
        if value is None:
            return jnp.full(shape, default)
        require(jnp.shape(value) == shape, f"{name} must be {shape}, not {jnp.shape(value)}")
        return jnp.asarray(value, jnp.asarray(default).dtype)

    def one(
        scores: jax.Array,
        mask: jax.Array,
        yaw: jax.Array | None,
        state: jax.Array,
        restart: jax.Array,
    ) -> Filtered:
        likelihoods = _likelihoods(scores, mask, yaw)
        forward = _forward(likelihoods, state, restart, step_s, settings)
        if not smooth:
            return forward
        # The transition matrix is symmetric, so the backward pass is the filter on reversed time.
        flat = jnp.full(bins, 1 / bins, jnp.float32)
        backward = _forward(likelihoods[::-1], flat, restart, step_s, settings).beliefs[::-1]
        later = jnp.concatenate([backward, flat[None]])[1:]
        messages = jax.vmap(lambda belief: predict(belief, step_s, settings))(later)
        return Filtered(condition(forward.beliefs, messages), forward.state)

    return functools.reduce(lambda inner, _: jax.vmap(inner), batch, one)(
        scores,
        given("mask", mask, True, steps),
        None if yaw_deg is None else given("yaw_deg", yaw_deg, np.float32(0), steps),
        given("state", state, np.float32(1 / bins), bins),
        given("restart", restart, False, steps),
    )


def bayes_filter(
    log_likelihoods: ArrayLike,
    *,
    mask: ArrayLike | None = None,
    yaw_deg: ArrayLike | None = None,
    state: ArrayLike | None = None,
    restart: ArrayLike | None = None,
    step_s: float = HOP_S,
    settings: FilterSettings = _DEFAULTS,
) -> Filtered:
    """The belief over azimuth at each step, given that step and those before it.

    Where `mask` is false, the filter only predicts. `yaw_deg` is the head's turn: likelihoods are
    relative to the head, and beliefs are in the world's frame. `state` continues an earlier call,
    and `restart` marks steps that forget the past.

    >>> beliefs, state = bayes_filter(heading_log_likelihood(jnp.array([358.0, 2.0]), 25.0))
    >>> beliefs.shape, int(state.argmax())
    ((2, 360), 1)
    """
    return _track(
        log_likelihoods,
        mask,
        yaw_deg,
        state,
        restart,
        step_s=step_s,
        settings=settings,
        smooth=False,
    )


def bayes_smoother(
    log_likelihoods: ArrayLike,
    *,
    mask: ArrayLike | None = None,
    yaw_deg: ArrayLike | None = None,
    state: ArrayLike | None = None,
    step_s: float = HOP_S,
    settings: FilterSettings = _DEFAULTS,
) -> Filtered:
    """As `bayes_filter`, but each belief is given all the steps, later ones too."""
    return _track(
        log_likelihoods, mask, yaw_deg, state, None, step_s=step_s, settings=settings, smooth=True
    )


def heading_log_likelihood(
    heading_deg: ArrayLike, variance_deg2: ArrayLike, *, bins: int = AZIMUTH_BINS
) -> jax.Array:
    """`(..., bins)` for a measured heading with a Gaussian error."""
    error_deg = angular_error_deg(
        jnp.arange(bins) * 360 / bins, jnp.asarray(heading_deg)[..., None]
    )
    return -(error_deg**2) / (2 * jnp.asarray(variance_deg2)[..., None])
