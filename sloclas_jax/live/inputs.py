"""Sound that arrives in real time, other than from a sound card. Each is a `Source`."""

import dataclasses
import time
from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from sloclas_jax.corpus import scenes, tracks
from sloclas_jax.corpus.simulation import Studio
from sloclas_jax.errors import InputError
from sloclas_jax.geometry import MicArray
from sloclas_jax.scoring.recordings import Source
from sloclas_jax.settings import SimulateSettings

# Sound is handed over in pieces this long.
PIECE_S = 0.01
_WALK_S, _WALK_YAW_DEG = 60.0, 30.0
_SAMPLE_TYPES = {"s16": "<i2", "s24": "V3", "s32": "<i4", "f32": "<f4"}


class Replay:
    """Another source, in small pieces, and no sooner than a microphone would give them."""

    def __init__(self, source: Source, *, paced: bool = True) -> None:
        self._source, self._paced = source, paced
        self.name, self.sample_rate, self.channels = (
            source.name,
            source.sample_rate,
            source.channels,
        )
        self.damage: str | None = None

    def blocks(self, frames: int) -> Iterator[np.ndarray]:
        due, size = time.monotonic(), round(PIECE_S * self.sample_rate)
        for block in self._source.blocks(100 * size):
            for start in range(0, len(block), size):
                piece = block[start : start + size]
                due += len(piece) / self.sample_rate
                if self._paced:
                    time.sleep(max(due - time.monotonic(), 0))
                yield piece
        self.damage = self._source.damage


@dataclasses.dataclass
class RawStream:
    """Interleaved little-endian PCM, at the pace of whatever writes it."""

    stream: IO[bytes]
    sample_rate: int
    channels: int
    encoding: str
    name: object = "standard input"
    damage: str | None = None

    def blocks(self, frames: int) -> Iterator[np.ndarray]:
        dtype = np.dtype(_SAMPLE_TYPES[self.encoding])
        frame_bytes = self.channels * dtype.itemsize
        content = self.stream.read(size := round(PIECE_S * self.sample_rate) * frame_bytes)
        if content.startswith((b"RIFF", b"RF64", b"fLaC")):
            raise InputError(
                f"{self.name}: has a header, but raw samples are needed (arecord -t raw)"
            )
        while len(content) >= frame_bytes:
            samples: Any = np.frombuffer(
                content[: len(content) // frame_bytes * frame_bytes], dtype
            )
            if self.encoding == "s24":
                samples = np.pad(samples.view(np.uint8).reshape(-1, 3), ((0, 0), (1, 0))).view(
                    "<i4"
                )
            yield samples.reshape(-1, self.channels)
            content = self.stream.read(size)


class Walker:
    """A simulated person who makes noises while walking round the array. A head turns to listen."""

    name: object = "a simulated walker"
    damage: str | None = None

    def __init__(self, array: MicArray, sample_rate: int) -> None:
        settings = SimulateSettings(
            sounds_per_class=2,
            sample_rate=sample_rate,
            rt60_s=0,
            room_m=(30, 30, 30),
            distance_m=max(3.0, 1.5 * array.distances_m.max()),
            scene_s=_WALK_S,
            motion="walk",
            yaw_deg=_WALK_YAW_DEG * array.is_head,
        )
        studio = Studio(settings, array)
        scene = scenes.render_scene(studio, 0, scenes.shuffled_sounds(studio))
        self._samples, self._track = scene.audio.samples, scene.track
        self.sample_rate, self.channels = sample_rate, len(array)

    def at(self, time_s: np.ndarray) -> tracks.Track:
        return self._track.at(time_s % _WALK_S)

    def yaw_deg(self, time_s: np.ndarray) -> Any:
        return self.at(time_s).head_yaw_deg

    def blocks(self, frames: int) -> Iterator[np.ndarray]:
        while True:
            yield self._samples
