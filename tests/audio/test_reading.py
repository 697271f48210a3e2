import io
import struct

import numpy as np
import pytest
import soundfile

from sloclas_jax import InputError
from sloclas_jax.audio import band, reading, resampling
from sloclas_jax.audio.samples import Audio, as_float
from tests import signals

PCM = (signals.plane_wave(30, 0.25, 16000) * 32768).astype(np.int16)


@pytest.mark.parametrize(
    ("form", "subtype"),
    [("WAV", "PCM_16"), ("WAVEX", "PCM_24"), ("WAV", "FLOAT"), ("RF64", "PCM_32"),
     ("W64", "PCM_16"), ("FLAC", "PCM_24"), ("AIFF", "PCM_16"), ("CAF", "PCM_16")],
)  # fmt: skip
def test_every_container_gives_the_same_samples(tmp_path, form, subtype):
    soundfile.write(
        tmp_path / "é [1].x",
        PCM / 32768 if subtype == "FLOAT" else PCM,
        16000,
        subtype,
        format=form,
    )
    audio = reading.read_audio(tmp_path / "é [1].x")
    np.testing.assert_array_equal(as_float(audio.samples), PCM / 32768)


@pytest.mark.parametrize("claimed", [0, 800, 10**9, 2**32 - 1])
def test_a_wrong_wav_length_is_noticed_and_every_sample_reached(tmp_path, claimed):
    path = tmp_path / "died.wav"
    soundfile.write(path, PCM, 16000)
    content = path.read_bytes()
    path.write_bytes(content[:40] + struct.pack("<I", claimed) + content[44:])
    with reading.open_file(path) as stream, reading.open_audio(stream, path) as file:
        np.testing.assert_array_equal(np.concatenate(list(file.blocks(999))), PCM)
        assert "header claims" in file.damage
    with pytest.raises(InputError, match=r"died\.wav: the header claims"):
        reading.read_audio(path)


def test_tags_after_the_samples_are_not_damage(tmp_path):
    path = tmp_path / "tagged.wav"
    soundfile.write(path, PCM, 16000)
    path.write_bytes(path.read_bytes() + b"LIST" + struct.pack("<I", 12) + b"INFOISFT\0\0\0\0")
    np.testing.assert_array_equal(reading.read_audio(path).samples, PCM)


@pytest.mark.parametrize("suffix", ["flac", "aiff", "w64", "rf64", "caf"])
def test_a_truncated_file_is_refused(tmp_path, suffix):
    path = tmp_path / f"cut.{suffix}"
    soundfile.write(path, np.tile(PCM, (8, 1)), 16000)
    path.write_bytes(path.read_bytes()[:100_000])
    with pytest.raises(InputError, match=f"cut.{suffix}"):
        reading.read_audio(path)


def test_a_truncated_flac_gives_nearly_all_that_it_holds():
    encoded, audio = io.BytesIO(), np.tile(PCM, (40, 1))
    soundfile.write(encoded, audio, 16000, format="FLAC")
    with reading.open_audio(
        io.BytesIO(encoded.getvalue()[: len(encoded.getvalue()) // 2]), "cut"
    ) as file:
        samples = np.concatenate(list(file.blocks(50_000)))
    assert len(samples) > 0.45 * len(audio)
    np.testing.assert_array_equal(samples, audio[: len(samples)])


def test_a_failing_connection_is_an_error_and_not_the_end_of_the_file():
    class Flaky(io.BytesIO):
        def read(self, size=-1):
            if self.tell() > 10_000:
                raise ConnectionResetError("reset")
            return super().read(size)

    stream = Flaky()
    soundfile.write(stream, PCM, 16000, format="WAV")
    with (
        pytest.raises(InputError, match="cannot be read: reset"),
        reading.open_audio(stream, "x") as file,
    ):
        list(file.blocks(1000))


def test_finding_audio_passes_over_junk_and_link_loops(tmp_path):
    for name in ("a/x.WAV", "b/x.wav", "b/._x.wav", "b/notes.txt", "__MACOSX/x.wav"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a/loop").symlink_to(tmp_path)
    assert reading.find_audio(tmp_path) == [tmp_path / "a/x.WAV", tmp_path / "b/x.wav"]


def test_resampling_keeps_time_on_every_channel():
    def tones(rate):
        return np.sin(2 * np.pi * (1000 * np.arange(rate)[:, None] / rate + [0, 0.1]))

    resampled = resampling.resample(Audio(tones(44100), 44100), 48000)
    np.testing.assert_allclose(resampled[500:-500], tones(48000)[500:-500], atol=1e-4)


@pytest.mark.parametrize(
    ("top_hz", "hiss", "edge_hz"), [(8000, 1e-5, 8000), (8000, 1e-3, 24000), (24000, 0, 24000)]
)
def test_the_occupied_band_is_measured(top_hz, hiss, edge_hz):
    audio = signals.plane_wave(0, band_hz=(0, top_hz)) + signals.hiss((24000, 4), hiss)
    meter = band.Meter()
    meter.add(audio)
    assert meter.upper_edge_hz(48000) == pytest.approx(edge_hz, abs=400)
