import itertools

import jax
import numpy as np
import pytest

import sloclas_jax
from sloclas_jax import InputError, extract_features, gcc_phat
from sloclas_jax.features import tape
from sloclas_jax.features.stack import stack_kernel
from sloclas_jax.settings import FeatureSettings
from tests import reference, signals


def varied_audio(seconds, rate, channels, seed=0):
    """A swelling tone and a burst over a noise floor, different on each channel."""
    random = np.random.default_rng(seed)
    time_s = np.arange(round(seconds * rate))[:, None] / rate
    tone = 0.3 * np.sin(2 * np.pi * (700 * time_s + random.random(channels))) * np.sin(9 * time_s)
    noise = random.normal(size=(len(time_s), channels)) * (0.003 + 0.1 * (time_s % 0.5 < 0.1))
    return (tone + noise).astype(np.float32)


@pytest.mark.parametrize(("rate", "channels"), [(48000, 4), (44100, 2), (16000, 3), (16000, 9)])
def test_features_match_the_float64_reference(rate, channels):
    audio = varied_audio(1.53, rate, channels)
    features = np.asarray(extract_features(audio, rate))
    gcc = reference.gcc_phat(audio, rate)
    np.testing.assert_allclose(features[:, :-312], gcc.reshape(len(gcc), -1), atol=1e-4, rtol=0)
    np.testing.assert_allclose(features[:, -312:], reference.mfcc(audio, rate), atol=1e-2, rtol=0)


def test_band_and_lags_are_settings():
    audio, options = varied_audio(0.4, 48000, 2), {"max_lag": 43, "band_hz": (300, 8000)}
    expected = reference.gcc_phat(audio, 48000, **options)
    np.testing.assert_allclose(gcc_phat(audio, 48000, **options), expected, atol=1e-4)


def test_fractional_delays_peak_at_the_right_lag_all_round_the_circle():
    azimuths = np.arange(0, 360, 7)
    gcc = np.asarray(gcc_phat(np.stack([signals.plane_wave(a, 0.3) for a in azimuths]), 48000))
    arrivals = np.array([signals.arrival_s(azimuth) for azimuth in azimuths]) * 48000
    lags = [arrivals[:, i] - arrivals[:, j] for i, j in itertools.combinations(range(4), 2)]
    assert np.abs(gcc[:, 1].argmax(axis=-1) - 25 - np.transpose(lags)).max() <= 0.501


def test_silence_a_dead_channel_and_a_10_ms_clip_are_finite():
    assert not np.any(gcc_phat(np.zeros((9000, 4)), 48000))
    dead = signals.plane_wave(40) * [1, 0, 1, 1]
    assert not np.any(gcc_phat(dead, 48000)[:, [0, 3, 4]])
    for audio in (np.zeros((9000, 4)), dead, signals.plane_wave(40, 0.01)):
        features = extract_features(audio, 48000)
        assert features.shape == (-(-len(audio) // 3840), 618)
        assert np.isfinite(features).all()


def test_batch_axes_jit_and_vmap_equal_separate_calls():
    clips = np.stack([varied_audio(1.4, 16000, 3, seed) for seed in range(4)])
    separate = np.stack([extract_features(clip, 16000) for clip in clips])
    stacked = extract_features(clips.reshape(2, 2, -1, 3), 16000)
    traced = jax.jit(jax.vmap(lambda clip: extract_features(clip, 16000)))(clips)
    np.testing.assert_allclose(stacked.reshape(separate.shape), separate, atol=1e-3)
    np.testing.assert_allclose(traced, separate, atol=1e-3)


def test_integer_audio_is_read_at_full_scale():
    pcm = (varied_audio(0.3, 48000, 4) * 20000).astype(np.int16)
    np.testing.assert_array_equal(
        extract_features(pcm, 48000), extract_features(pcm / 32768, 48000)
    )


def test_clips_of_any_length_share_a_few_shapes_and_never_see_each_other():
    settings, random = FeatureSettings(16000), np.random.default_rng(0)
    lengths = [1, 1279, 1280, 1281, 127 * 1280, 128 * 1280 + 1, *random.integers(1, 40000, 30)]
    clips = [random.normal(size=(length, 2)).astype(np.float32) for length in lengths]
    blocks = tape.cut_blocks(([clip] for clip in clips), settings, 2)
    assert len({block.samples.shape for block in blocks}) <= 4
    for clip, rows in zip(clips, tape.map_clips(stack_kernel, clips, settings, 2), strict=True):
        np.testing.assert_allclose(rows, extract_features(clip, 16000), atol=1e-3)
        np.testing.assert_allclose(rows[:, :51], reference.gcc_phat(clip, 16000)[:, 0], atol=1e-4)


@pytest.mark.parametrize(
    ("shape", "rate", "cause"),
    [
        ((4, 48000), 48000, "samples, channels"),
        ((0, 4), 48000, "samples"),
        ((99, 4), 22050, "100 Hz"),
    ],
)
def test_unusable_audio_is_refused(shape, rate, cause):
    with pytest.raises(InputError, match=cause):
        extract_features(np.zeros(shape), rate)


def test_every_export_resolves():
    assert all(callable(getattr(sloclas_jax, name)) for name in sloclas_jax.__all__)
