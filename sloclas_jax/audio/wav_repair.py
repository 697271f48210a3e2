"""Reaching the samples of a WAV file whose header has the wrong length.

A recorder that died leaves a length of 0, a stale one or one past the end, and a plain WAV
cannot state more than 4 GiB. libsndfile believes the header, and says nothing.
"""

import dataclasses
import io
import struct
from typing import IO, Any

import soundfile

_RAW_SUBTYPES = ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "ALAW")
_MAX_CHUNKS = 1000


class _Tail:
    """A stream from some offset on."""

    def __init__(self, stream: IO[bytes], start: int) -> None:
        self._stream, self._start = stream, start
        self.read = stream.read
        stream.seek(start)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> None:
        self._stream.seek(offset + (self._start if whence == io.SEEK_SET else 0), whence)

    def tell(self) -> int:
        return self._stream.tell() - self._start


@dataclasses.dataclass(frozen=True)
class Repair:
    stream: IO[bytes]
    data_start: int
    reason: str

    def reopen(self, sound: soundfile.SoundFile) -> soundfile.SoundFile:
        """Everything after the header, as raw samples of the encoding that it states."""
        if sound.subtype not in _RAW_SUBTYPES:
            return sound
        sound.close()
        tail: Any = _Tail(self.stream, self.data_start)
        return soundfile.SoundFile(
            tail, "r", sound.samplerate, sound.channels, sound.subtype, "LITTLE", "RAW"
        )


def inspect(stream: IO[bytes]) -> Repair | None:
    """The repair that a stream needs; None if it is sound, or is no WAV."""
    end = stream.seek(0, io.SEEK_END)
    found = _find_data(stream, end)
    reason = found and _mismatch(stream, *found, end)
    stream.seek(0)
    return Repair(stream, found[0], reason) if found and reason else None


def _chunk_at(stream: IO[bytes], position: int) -> tuple[bytes, int]:
    stream.seek(position)
    return struct.unpack("<4sI", stream.read(8).ljust(8, b"\0"))


def _find_data(stream: IO[bytes], end: int) -> tuple[int, int] | None:
    """Where the samples start, and how many bytes the header claims."""
    if _chunk_at(stream, 0)[0] not in (b"RIFF", b"RF64"):
        return None
    position, long_size = 12, None
    for _ in range(_MAX_CHUNKS):
        if position + 8 > end:
            break
        name, size = _chunk_at(stream, position)
        if name == b"ds64":
            long_size = int.from_bytes(stream.read(16)[8:], "little")
        if name == b"data":
            return position + 8, size if long_size is None else long_size
        position += 8 + size + size % 2
    return None


def _mismatch(stream: IO[bytes], start: int, size: int, end: int) -> str | None:
    after = start + size
    if after > end:
        return "the header claims more audio than the file holds"
    if end - after < 8:
        return None
    # Tags may follow the samples, with or without the byte that pads an odd length.
    for position in {after, after + size % 2}:
        name, length = _chunk_at(stream, position)
        is_chunk = name.rstrip(b" ").replace(b"_", b"").isalnum() and position + 8 + length <= end
        if is_chunk or name.startswith(b"ID3") or (name.startswith(b"TAG") and end - after < 130):
            return None
    return "the header claims less audio than the file holds"
