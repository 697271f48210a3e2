import json
from unittest import mock

import numpy as np
import pytest
import scipy.signal

from sloclas_jax import InputError, load_run, score
from sloclas_jax.geometry import angular_error_deg
from sloclas_jax.scoring import measuring
from tests import signals

CUES = [
    (1.0, 1.0, 90, "low"),
    (2.0, 1.0, 180, "high"),
    (9.5, 1.5, 0, "low"),
    (13.0, 0.5, 270, "high"),
]


def locate(audio, rate=16000, **options):
    return score(audio, rate, **{"array": "respeaker_v2", **options})


def assert_finds(events, cues):
    assert len(events) == len(cues)
    for event, (start_s, length_s, azimuth_deg, _) in zip(events, cues, strict=True):
        assert event[:2] == pytest.approx((start_s, start_s + length_s), abs=0.2)
        assert angular_error_deg(event.azimuth_deg, azimuth_deg) < 2
        assert event.azimuth_confidence > 0.9


@pytest.mark.parametrize("gain", [1, 1e-3])
def test_each_sound_and_each_change_of_direction_is_an_event_at_any_gain(gain):
    assert_finds(locate(gain * signals.scene(CUES, 15)).events, CUES)


def test_a_run_adds_the_class(workdir):
    events = score(signals.scene(CUES, 15), 16000, run=load_run(workdir)).events
    assert_finds(events, CUES)
    assert [event.class_name for event in events] == [cue[3] for cue in CUES]


def test_skipping_the_network_in_quiet_stretches_changes_nothing(workdir, monkeypatch):
    # One of these sounds crosses from a block into the next.
    cues = [(start_s, 0.8, 90, "low") for start_s in (5, 204.5, 230)] + [(240, 9, 180, "high")]
    audio, caught_up = signals.scene(cues, 260), mock.Mock(wraps=measuring.catch_up)
    monkeypatch.setattr(measuring, "catch_up", caught_up)
    skipping = score(audio, 16000, run=workdir, frames=True)
    assert sum(call.args[-1].any() for call in caught_up.call_args_list) >= 4
    monkeypatch.setattr(measuring, "is_busy", lambda active: True)
    thorough = score(audio, 16000, run=workdir, frames=True)
    assert_finds(skipping.events, cues)
    assert skipping.events == [pytest.approx(event, abs=1e-4) for event in thorough.events]
    np.testing.assert_allclose(skipping.frames, thorough.frames, atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_the_answer_is_the_same_for_any_block_size(seed):
    audio = signals.scene(CUES, 15, 22050)
    cuts = np.sort(np.random.default_rng(seed).integers(len(audio), size=10**seed))
    whole, pieces = (
        locate(source, 22050, frames=True) for source in (audio, np.split(audio, cuts))
    )
    assert pieces.events == whole.events != []
    np.testing.assert_array_equal(pieces.frames, whole.frames)


def test_turning_the_channels_turns_the_answer():
    audio = signals.scene([(1, 1, 33, "low")], 3)
    (before,), (after,) = (locate(np.roll(audio, shift, axis=1)).events for shift in (0, 1))
    assert after.azimuth_deg - before.azimuth_deg == pytest.approx(90, abs=0.01)


def test_silence_diffuse_noise_and_dropouts_give_no_event_and_no_direction():
    noise = signals.diffuse(60)
    with_dropouts = noise * (np.arange(len(noise)) % 70001 > 30000)[:, None]
    assert locate(with_dropouts).events == []
    for audio in (np.zeros_like(noise), noise, noise + 0.3):
        scored = locate(audio, frames=True)
        assert scored.events == []
        assert np.isnan(scored.frames[2:]).all()


def test_a_steady_source_is_found_from_the_first_sample_for_minutes():
    audio = signals.diffuse(120) + 0.18 * signals.plane_wave(213, 120, 16000)
    assert_finds(locate(audio).events, [(0, 120, 213, None)])


def test_confidence_falls_as_the_band_narrows():
    def confidence(width_hz):
        audio = signals.diffuse(3)
        audio[16000:32000] += (
            signals.plane_wave(70, 1, 16000, band_hz=(1000, 1000 + width_hz))
            * np.hanning(16000)[:, None]
        )
        (event,) = locate(audio).events
        return event.azimuth_confidence

    wide, narrow, tone = map(confidence, (5000, 500, 2))
    assert wide > narrow > tone
    assert tone < 0.5 < 0.95 < wide


def test_a_line_array_answers_on_one_side(tmp_path):
    positions_m = [[0, y, 0] for y in (0, 0.04, 0.1)]
    (tmp_path / "line.json").write_text(json.dumps({"positions_m": positions_m}))
    audio = signals.plane_wave(30, 2, 16000, positions_m=positions_m) + signals.hiss((32000, 3))
    scored = locate(audio, array=tmp_path / "line.json", frames=True)
    assert_finds(scored.events, [(0, 2, 150, None)])
    assert np.nanmax(np.abs(np.array(scored.frames[2:]) - 150)) < 3


def test_nan_samples_and_a_dead_channel_leave_the_direction_right():
    audio = signals.scene(CUES[:1], 3)
    audio[20000], audio[:, 2] = np.nan, 0
    scored = locate(audio)
    assert scored.status == "recovered"
    assert [round(event.azimuth_deg / 10) for event in scored.events] == [9]


@pytest.mark.parametrize("dtype", [np.float32, np.int16])
def test_a_resamplers_images_have_no_vote(dtype):
    cues = [(1, 1, 40, "low"), (3, 1, 300, "low"), (5, 1, 200, "high")]
    upsampled = scipy.signal.resample_poly(signals.scene(cues, 7), 3, 1)
    assert_finds(
        locate((upsampled * (32768 if dtype == np.int16 else 1)).astype(dtype), 48000).events, cues
    )


def test_low_sounds_in_turn_are_not_blended():
    audio = signals.diffuse(4)
    for start, azimuth in ((16000, 70), (40000, 92)):
        audio[start:][:12800] += signals.plane_wave(azimuth, 0.8, 16000, band_hz=(100, 2000))
    assert [event.azimuth_deg for event in locate(audio).events] == pytest.approx([70, 92], abs=2)


def test_a_narrow_sound_is_found_from_the_first_sample():
    audio = signals.diffuse(3) + signals.plane_wave(110, 3, 16000, band_hz=(800, 1300))
    (event,) = locate(audio).events
    assert event[:3] == pytest.approx((0, 3, 110), abs=2)


def test_miswired_channels_are_named_but_a_clean_broadside_source_is_not():
    audio = signals.scene(CUES[:1], 3)
    with pytest.raises(InputError, match="0 and 1, 1 and 2, 1 and 3 have opposite polarity"):
        locate(audio * [1, -1, 1, 1])
    with pytest.raises(InputError, match="0 and 1 have the same signal"):
        locate(audio[:, [0, 0, 2, 3]])
    assert_finds(locate(signals.plane_wave(45, 2, 16000)).events, [(0, 2, 45, None)])


def test_the_wrong_channel_count_is_refused():
    with pytest.raises(InputError, match="--channels"):
        locate(np.zeros((16000, 5)))


def test_real_speech_is_located(shared_data):
    folder = shared_data / "respeaker-speech"
    clips = list(folder.glob("a180e20/*/*.wav"))
    assert len(clips) == 6
    for clip in clips:
        (event,) = score(clip, array=folder / "array.json").events
        assert angular_error_deg(event.azimuth_deg, 180) < 5


def test_real_quiet_rooms_give_nothing_and_real_tones_no_confident_wrong_answer(shared_data):
    folder = shared_data / "respeaker-field"
    for name in ("hall_HVAC", "indoor_no_source"):
        assert score(folder / f"noise/{name}.wav", array=folder / "array.json").events == []
    for clip in folder.glob("audio/*_tone.wav"):
        for event in score(clip, array=folder / "array.json").events:
            assert event.azimuth_confidence < 0.5 or angular_error_deg(event.azimuth_deg, 280) < 15
