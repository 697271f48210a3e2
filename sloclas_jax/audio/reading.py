"""Decoding audio files, whole or in blocks."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
import soundfile

from sloclas_jax.audio import wav_repair
from sloclas_jax.audio.samples import Audio
from sloclas_jax.errors import InputError, require
from sloclas_jax.settings import MAX_RATE_HZ, MIN_RATE_HZ

SUFFIXES = frozenset(
    {".wav", ".wave", ".bwf", ".rf64", ".w64", ".flac", ".aif", ".aiff", ".aifc", ".caf"}
    | {".ogg", ".oga", ".opus", ".mp3"}
)
# The narrowest type that holds each encoding exactly; the rest decode to float32.
_DTYPES = {
    **dict.fromkeys(["PCM_S8", "PCM_U8", "PCM_16", "ULAW", "ALAW", "ALAC_16"], "int16"),
    **dict.fromkeys(["PCM_24", "PCM_32", "ALAC_20", "ALAC_24", "ALAC_32"], "int32"),
    "DOUBLE": "float64",
}
# How libsndfile's log marks an audio chunk that is shorter than its header says.
_SHORT_CHUNK = re.compile(r"^\s*(?:data|SSND|riff)\s*: *(\d+) \(should be (\d+)\)", re.MULTILINE)


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def is_audio(name: str) -> bool:
    return os.path.splitext(name)[1].lower() in SUFFIXES and not is_hidden(name)


def find_audio(folder: Path) -> list[Path]:
    """The audio files under a folder, sorted. Links are followed, each folder once."""

    def fail(error: OSError) -> None:
        raise InputError(f"{error.filename}: {error.strerror}")

    found, seen = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True, onerror=fail):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not is_hidden(name))
        found += [Path(parent, name) for name in names if is_audio(name)]
    return sorted(found)


class AudioFile:
    """An open recording. `damage` says what is wrong with it, once that is known."""

    def __init__(self, sound: soundfile.SoundFile, name: object, damage: str | None) -> None:
        self._sound = sound
        self.name = name
        self.damage = damage
        self.sample_rate: int = sound.samplerate
        self.channels: int = sound.channels
        self.frames: int = sound.frames
        self.dtype = np.dtype(_DTYPES.get(sound.subtype, "float32"))

    def blocks(self, frames: int) -> Iterator[np.ndarray]:
        """All the samples that can be decoded, however many the header claims."""
        done = 0
        while done < self.frames:
            try:
                block = self._sound.read(frames, self.dtype.name, always_2d=True)
            except soundfile.LibsndfileError:
                break
            if not len(block):
                break
            done += len(block)
            yield block
        # An MP3's length is only an estimate.
        if done < self.frames and self._sound.format != "MP3":
            self.damage = f"cannot be decoded past {done / self.sample_rate:.2f} s"


@contextlib.contextmanager
def open_audio(stream: IO[bytes], name: object) -> Iterator[AudioFile]:
    """Opens a seekable stream, reaching the samples behind a WAV header that is wrong."""
    try:
        repair = wav_repair.inspect(stream)
        sound = soundfile.SoundFile(stream if repair else _quickest_handle(stream), closefd=False)
        damage = None
        if repair:
            sound, damage = repair.reopen(sound), repair.reason
        elif (short := _SHORT_CHUNK.search(sound.extra_info)) and int(short[1]) > int(short[2]):
            damage = "the header claims more audio than the file holds"
    except soundfile.LibsndfileError as error:
        raise InputError(f"{name}: not readable as audio: {error.error_string}") from error
    with sound:
        require(
            MIN_RATE_HZ <= sound.samplerate <= MAX_RATE_HZ,
            f"{name}: its rate of {sound.samplerate} Hz is outside {MIN_RATE_HZ} to {MAX_RATE_HZ}",
        )
        yield AudioFile(sound, name, damage)


def _quickest_handle(stream: IO[bytes]) -> IO[bytes] | int:
    """Given a descriptor, libsndfile reads without calling back into Python."""
    try:
        descriptor = stream.fileno()
    except OSError:
        stream.seek(0)
        return stream
    os.lseek(descriptor, 0, os.SEEK_SET)
    return descriptor


def open_file(path: Path) -> IO[bytes]:
    try:
        return path.open("rb", buffering=0)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def decode(stream: IO[bytes], name: object) -> Audio:
    """A whole clip, losslessly. A damaged one is refused: its label may not hold."""
    with open_audio(stream, name) as file:
        blocks = list(file.blocks(1 << 20))
    require(file.damage is None, f"{name}: {file.damage}")
    require(blocks, f"{name}: holds no samples")
    samples = blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
    require(
        samples.dtype.kind == "i" or np.isfinite(samples).all(),
        f"{name}: holds samples that are NaN or infinite",
    )
    return Audio(samples, file.sample_rate)


def read_audio(path: Path) -> Audio:
    with open_file(path) as stream:
        return decode(stream, path)
