import dataclasses
import itertools

import numpy as np
import pytest
import scipy.signal
import soundfile

from sloclas_jax import gcc_phat, score
from sloclas_jax.audio.channels import ChannelRule
from sloclas_jax.corpus import mixing, synthesis
from sloclas_jax.corpus.ingest import Intake
from sloclas_jax.corpus.layouts import open_corpus
from sloclas_jax.corpus.simulation import Studio
from sloclas_jax.settings import SimulateSettings
from tests import signals
from tests.conftest import refusal, sloclas

SMALL = SimulateSettings(sounds_per_class=1, azimuths_per_sound=1, rt60_s=0.15, clip_s=(0.5, 0.5))


def simulate(settings):
    return Studio(settings).corpus()


@pytest.fixture
def sounds(tmp_path):
    for seed, name in enumerate(("a", "b")):
        (tmp_path / "sounds" / name).mkdir(parents=True)
        soundfile.write(tmp_path / f"sounds/{name}/x.flac", signals.hiss(22050, 0.1, seed), 44100)
    return tmp_path / "sounds"


def test_a_room_gives_the_delays_of_each_label(sounds, tmp_path):
    out = tmp_path / "out"
    sloclas("simulate", "--sounds", sounds, "--out", out, "--azimuths_per_sound=3", "--off_grid")
    corpus = open_corpus(out)
    assert (corpus.classes, len(corpus.clips), corpus.simulated) == (("a", "b"), 6, True)
    for clip in corpus.clips:
        assert clip.azimuth_deg % 5
        arrival = signals.arrival_s(clip.azimuth_deg) * 48000
        lags = [a - b for a, b in itertools.combinations(arrival, 2)]
        peaks = gcc_phat(*corpus.read(clip.path)).mean(axis=0).argmax(axis=-1) - 25
        np.testing.assert_allclose(peaks, lags, atol=0.75)
    assert "already holds" in refusal("simulate", "--sounds", sounds, "--out", out)


def test_random_rooms_differ_and_keep_the_labels_true(sounds):
    studio = Studio(SimulateSettings(sounds=str(sounds), rooms=3))
    assert len({studio.acoustics.response(60, room).shape for room in range(3)}) == 3
    for room in range(3):
        (event,) = score(
            studio.play(studio.dry(0), 60, room).T[:24000], 48000, array="respeaker_v2"
        ).events
        assert event.azimuth_deg == pytest.approx(60, abs=4)


def test_measured_responses_keep_the_chosen_channels(sounds, tmp_path):
    response = np.zeros((64, 3))
    response[[10, 20, 15], [0, 1, 2]] = 0.5
    soundfile.write(tmp_path / "ir.wav", response, 16000)
    (tmp_path / "labels.csv").write_text("path,azimuth_deg\nir.wav,30\n")
    (tmp_path / "array.json").write_text('{"positions_m": [[0, 0, 0], [0.1, 0, 0], [0.2, 0, 0]]}')
    corpus = simulate(
        SimulateSettings(sounds=str(sounds), responses=str(tmp_path), channels=(2, 0))
    )
    assert corpus.array.positions_m == ((0.2, 0, 0), (0, 0, 0))
    assert gcc_phat(*corpus.read(corpus.clips[0].path))[2, 0].argmax() - 25 == 5


def test_noise_comes_at_the_level_asked_for():
    clean, noisy = simulate(SMALL), simulate(dataclasses.replace(SMALL, noise="pink", snr_db=(5,)))
    path = clean.clips[2].path
    sound = clean.read(path).samples.astype(float)
    noise = noisy.read(path).samples - sound
    assert 10 * np.log10(sound.var() / noise.var()) == pytest.approx(5, abs=0.2)


def test_noise_is_added_to_recordings_at_the_snr_asked_for(tmp_path):
    corpus = open_corpus(signals.write_sloclas(tmp_path))
    intake, path = Intake(ChannelRule(), 16000), corpus.clips[0].path
    noisy = mixing.with_noise(corpus, intake, mixing.open_noise("corpus", corpus, intake, None), 7)
    sound = corpus.read(path).samples / 32768
    assert 10 * np.log10(sound.var() / (noisy.read(path).samples - sound).var()) == pytest.approx(
        7, abs=0.01
    )


def test_diffuse_noise_has_the_coherence_of_a_diffuse_field():
    studio = Studio(dataclasses.replace(SMALL, noise="white", diffuse=True))
    noise = studio.noise.draw(480_000, np.random.default_rng(0))
    frequencies_hz, cross = scipy.signal.csd(noise[0], noise[2], 48000)
    coherence = cross.real / scipy.signal.welch(noise[0], 48000)[1]
    np.testing.assert_allclose(coherence, np.sinc(2 * frequencies_hz * 0.064 / 343), atol=0.06)


@pytest.mark.parametrize("name", synthesis.CLASSES)
def test_synthetic_sounds_are_seeded_and_varied(name):
    first, again, other = (synthesis.synthesise(name, np.random.default_rng(s)) for s in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert abs(np.corrcoef(first[:40000], other[:40000])[0, 1]) < 0.5


def test_a_source_outside_the_room_is_refused(tmp_path):
    assert "does not fit" in refusal("simulate", "--out", tmp_path, "--distance_m=3")
