"""Decoding audio files, whole or in blocks."""

import contextlib
import io
import math
import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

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
_SYSTEM_ERROR = 2
# Of all channels together. Nothing is allocated by what a header claims.
BLOCK_SAMPLES = 1 << 20
_SALVAGE_FRAMES, _SKIP_FRAMES = 1024, 1 << 18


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


class _Watched:
    """A stream for libsndfile's callbacks, which swallow errors and take them for the end."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self.seek, self.tell = stream, stream.seek, stream.tell
        self.error: Exception | None = None

    def read(self, size: int = -1) -> bytes:
        try:
            return self._stream.read(size)
        except Exception as error:
            self.error = error
            return b""


class AudioFile:
    """An open recording. `damage` says what is wrong with it, once that is known."""

    def __init__(self, stream: IO[bytes], name: object) -> None:
        self.name, self._stream = name, stream
        self._watched: Any = _Watched(stream)
        self.damage: str | None = None
        self._sound = sound = self._open()
        self.sample_rate: int = sound.samplerate
        self.channels: int = sound.channels
        self.dtype = np.dtype(_DTYPES.get(sound.subtype, "float32"))

    @property
    def claimed_s(self) -> float:
        return self._sound.frames / self.sample_rate

    def close(self) -> None:
        self._sound.close()

    def _open(self) -> soundfile.SoundFile:
        """Reaches the samples behind a WAV header that is wrong."""
        repair = wav_repair.inspect(self._watched)
        try:
            sound = soundfile.SoundFile(self._watched if repair else self._handle(), closefd=False)
        except soundfile.LibsndfileError as error:
            self._raise_if_unreachable(error)
            raise InputError(f"{self.name}: not readable as audio: {error.error_string}") from error
        if repair:
            self.damage = repair.reason
            return repair.reopen(sound)
        if (short := _SHORT_CHUNK.search(sound.extra_info)) and int(short[1]) > int(short[2]):
            self.damage = "the header claims more audio than the file holds"
        return sound

    def _handle(self) -> Any:
        """Given a descriptor, libsndfile reads without calling back into Python."""
        if not isinstance(self._stream, io.FileIO):
            return self._watched
        return self._stream.fileno()

    def _raise_if_unreachable(self, error: soundfile.LibsndfileError | None) -> None:
        """A failing disk or network is not damage: another try may read the whole file."""
        if cause := self._watched.error or (error and error.code == _SYSTEM_ERROR and error):
            raise InputError(f"{self.name}: cannot be read: {cause}")

    def blocks(self, frames: int) -> Iterator[np.ndarray]:
        """All the samples that can be decoded, however many the header claims."""
        done = 0
        while done < self._sound.frames:
            try:
                block = self._sound.read(frames, self.dtype.name, always_2d=True)
            except soundfile.LibsndfileError as error:
                self._raise_if_unreachable(error)
                if frames <= _SALVAGE_FRAMES:
                    break
                frames = _SALVAGE_FRAMES
                self._return_to(done)
                continue
            self._raise_if_unreachable(None)
            if not len(block):
                break
            done += len(block)
            yield block
        # An MP3's length is only an estimate.
        if done < self._sound.frames and self._sound.format != "MP3":
            self.damage = f"cannot be decoded past {done / self.sample_rate:.2f} s"

    def _return_to(self, frame: int) -> None:
        """A decoder that has failed cannot seek, so start a new one and read up to the place."""
        self.close()
        self._sound = self._open()
        for start in range(0, frame, _SKIP_FRAMES):
            self._sound.read(min(_SKIP_FRAMES, frame - start), "int16")


@contextlib.contextmanager
def open_audio(stream: IO[bytes], name: object) -> Iterator[AudioFile]:
    """Opens a seekable stream."""
    with contextlib.closing(AudioFile(stream, name)) as file:
        require(
            MIN_RATE_HZ <= file.sample_rate <= MAX_RATE_HZ,
            f"{name}: its rate of {file.sample_rate} Hz is outside {MIN_RATE_HZ} to {MAX_RATE_HZ}",
        )
        yield file


def open_file(path: Path) -> IO[bytes]:
    try:
        require(stat.S_ISREG(path.stat().st_mode), f"{path}: not a regular file")
        return path.open("rb", buffering=0)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def decode(stream: IO[bytes], name: object, longest_s: float = math.inf) -> Audio:
    """A whole clip, losslessly. A damaged one is refused: its label may not hold."""
    with open_audio(stream, name) as file:
        require(
            file.damage or file.claimed_s <= longest_s,
            f"{name}: lasts {file.claimed_s:.0f} s by its header,"
            f" over the limit of {longest_s:g} s for a clip",
        )
        blocks = [] if file.damage else list(file.blocks(BLOCK_SAMPLES // file.channels))
    require(file.damage is None, f"{name}: {file.damage}")
    require(blocks, f"{name}: holds no samples")
    samples = blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
    require(
        samples.dtype.kind == "i" or np.isfinite(samples).all(),
        f"{name}: holds samples that are NaN or infinite",
    )
    return Audio(samples, file.sample_rate)


def read_audio(path: Path, longest_s: float = math.inf) -> Audio:
    with open_file(path) as stream:
        return decode(stream, path, longest_s)
