import itertools

import jax
import numpy as np
import pytest

from sloclas_jax import (
    FilterSettings,
    InputError,
    bayes_filter,
    bayes_smoother,
    heading_log_likelihood,
)
from sloclas_jax.geometry import angular_error_deg, peak_deg, turn_deg
from sloclas_jax.tracking.frames import FrameTracker
from sloclas_jax.tracking.headings import mode_deg

RANDOM = np.random.default_rng(0)


def transition(bins, step_s, settings):
    deviation = settings.drift_deg * np.sqrt(step_s)
    angles = np.arange(bins) * 360 / bins
    distance = np.abs(angles[:, None, None] - angles[:, None] + 360 * np.arange(-9, 10)) / deviation
    gaussian = settings.drift_kernel == "gaussian"
    drift = np.exp(-(distance**2) / 2 if gaussian else -np.sqrt(2) * distance).sum(axis=-1)
    jump = 1 - np.exp(-settings.jumps_per_s * step_s)
    return (1 - jump) * drift / drift.sum(axis=1, keepdims=True) + jump / bins


def enumerate_paths(likelihoods, matrix):
    """Each step's marginal, by summing over every path."""
    steps, bins = likelihoods.shape
    marginals = np.zeros((steps, bins))
    for path in itertools.product(range(bins), repeat=steps):
        weight = likelihoods[range(steps), path].prod() * matrix[path[:-1], path[1:]].prod()
        marginals[range(steps), path] += weight
    return marginals / marginals.sum(axis=1, keepdims=True)


@pytest.mark.parametrize(("bins", "kernel"), [(5, "gaussian"), (6, "laplacian")])
def test_filter_and_smoother_match_brute_force(bins, kernel):
    settings = FilterSettings(drift_deg=90, drift_kernel=kernel, jumps_per_s=0.2)
    scores, mask = RANDOM.normal(size=(5, bins)) * 2, np.array([True, True, False, True, True])
    likelihoods, matrix = np.exp(scores * mask[:, None]), transition(bins, 0.5, settings)
    options = {"mask": mask, "step_s": 0.5, "settings": settings}
    filtered = [enumerate_paths(likelihoods[:end], matrix)[-1] for end in range(1, 6)]
    np.testing.assert_allclose(bayes_filter(scores, **options).beliefs, filtered, atol=1e-6)
    smoothed = bayes_smoother(scores, **options).beliefs
    np.testing.assert_allclose(smoothed, enumerate_paths(likelihoods, matrix), atol=1e-6)


def test_blocks_chain_and_batches_equal_separate_calls():
    scores = RANDOM.normal(size=(3, 20, 360)).astype(np.float32)
    whole = bayes_filter(scores).beliefs
    head = bayes_filter(scores[1, :7])
    np.testing.assert_allclose(
        bayes_filter(scores[1, 7:], state=head.state).beliefs, whole[1, 7:], atol=1e-6
    )
    np.testing.assert_allclose(jax.jit(jax.vmap(bayes_filter))(scores).beliefs, whole, atol=1e-6)


@pytest.mark.parametrize("kernel", ["gaussian", "laplacian"])
@pytest.mark.parametrize("steps", [2, 25])
def test_drift_is_in_degrees_per_root_second_at_any_step(kernel, steps):
    settings = FilterSettings(drift_deg=12, drift_kernel=kernel, jumps_per_s=0)
    state = bayes_filter(
        np.zeros((steps, 360)), state=np.eye(360)[0], step_s=1 / steps, settings=settings
    ).state
    assert np.sqrt(state @ turn_deg(np.arange(360), 0) ** 2) == pytest.approx(12, rel=0.03)


def test_turning_the_head_tells_front_from_back():
    yaw_deg = 30 * np.sin(np.linspace(0, 6, 40))
    heard = [heading_log_likelihood(angle, 25.0) for angle in (140 - yaw_deg, 40 + yaw_deg)]
    state = np.asarray(bayes_filter(np.logaddexp(*heard), yaw_deg=yaw_deg).state)
    assert angular_error_deg(peak_deg(state), 140) < 0.3
    assert state[120:160].sum() > 0.99


@pytest.mark.parametrize("track", [bayes_filter, bayes_smoother])
def test_a_million_hostile_steps_stay_finite(track):
    scores = RANDOM.standard_normal((1_000_000, 12), np.float32) * 1000
    scores[5], scores[9, 3] = -np.inf, np.nan
    beliefs = np.asarray(track(scores, settings=FilterSettings(jumps_per_s=0)).beliefs)
    np.testing.assert_allclose(beliefs.sum(axis=-1), 1, atol=1e-5)


def test_a_mask_of_the_wrong_shape_is_refused():
    with pytest.raises(InputError, match="mask must be"):
        bayes_filter(np.zeros((4, 8)), mask=np.ones(8, bool))


def test_windowed_frames_equal_one_pass_over_the_whole():
    truth_deg = 1.6 * np.arange(700) % 360
    scores = np.asarray(heading_log_likelihood(truth_deg + RANDOM.normal(0, 8, 700), 64.0))
    active, tracker = RANDOM.random(700) < 0.8, FrameTracker(FilterSettings())
    parts = [
        frames
        for start in range(0, 700, 100)
        for frames in tracker.feed(scores[start:][:100], active[start:][:100], ends=start == 600)
    ]
    _, _, raw, tracked, smoothed = map(np.concatenate, zip(*parts, strict=True))
    for found, track in ((tracked, bayes_filter), (smoothed, bayes_smoother)):
        expected = mode_deg(np.asarray(track(scores, mask=active).beliefs))
        assert angular_error_deg(found, expected)[active].max() < 0.01
    errors = [np.nanmean(angular_error_deg(found, truth_deg)) for found in (raw, tracked, smoothed)]
    assert errors[0] > errors[1] > errors[2]
