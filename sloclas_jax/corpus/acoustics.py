"""The path from a source to the microphones: a simulated room, or measured responses."""

import dataclasses
import functools
import threading
from collections.abc import Callable
from pathlib import Path

import numpy as np

from sloclas_jax.audio.channels import ChannelRule
from sloclas_jax.audio.resampling import resample
from sloclas_jax.audio.samples import Audio, as_float
from sloclas_jax.corpus.folder import LABELS, open_folder
from sloclas_jax.corpus.rooms import make_rooms
from sloclas_jax.errors import require
from sloclas_jax.geometry import MicArray, array_of_channels, load_array
from sloclas_jax.settings import SimulateSettings

_DEFAULT_RATE_HZ = 48_000
_GRID_DEG = tuple(float(azimuth) for azimuth in range(0, 360, 5))


@dataclasses.dataclass(frozen=True)
class Acoustics:
    """`response(azimuth_deg, room)` is `(microphones, taps)`. `stamp` identifies measured ones."""

    sample_rate: int
    array: MicArray | None
    azimuths_deg: tuple[float, ...]
    response: Callable[[float, int], np.ndarray]
    stamp: str = ""


def open_acoustics(settings: SimulateSettings) -> Acoustics:
    acoustics = (
        _measured(Path(settings.responses), settings)
        if settings.responses
        else _simulated(settings)
    )
    if settings.azimuths_deg:
        azimuths = tuple(dict.fromkeys(azimuth % 360 for azimuth in settings.azimuths_deg))
        return dataclasses.replace(acoustics, azimuths_deg=azimuths)
    return acoustics


def _simulated(settings: SimulateSettings) -> Acoustics:
    array = load_array(settings.array or "respeaker_v2")
    sample_rate = settings.sample_rate or _DEFAULT_RATE_HZ
    rooms = make_rooms(settings, array)

    @functools.cache
    def compute(azimuth_deg: float, room: int) -> np.ndarray:
        return rooms[room].response(array, azimuth_deg, sample_rate)

    # pyroomacoustics uses every core itself; the lock keeps two threads off one response.
    lock = threading.Lock()

    def response(azimuth_deg: float, room: int) -> np.ndarray:
        with lock:
            return compute(azimuth_deg, room)

    return Acoustics(sample_rate, array, _GRID_DEG, response)


def _measured(folder: Path, settings: SimulateSettings) -> Acoustics:
    require((folder / LABELS).is_file(), f"{folder}: --responses needs a folder with {LABELS}")
    measured = open_folder(folder / LABELS)
    first = measured.read(measured.clips[0].path)
    sample_rate = settings.sample_rate or first.sample_rate
    array = (
        load_array(settings.array)
        if settings.array
        else array_of_channels(measured.array, settings.channels, first.samples.shape[1])
    )
    responses: dict[float, np.ndarray] = {}
    needed = None
    for clip in measured.clips:
        audio = measured.read(clip.path)
        where = folder / clip.path
        channels = ChannelRule(settings.channels, array, needed).choose(
            audio.samples.shape[1], where
        )
        needed = len(channels)
        require(audio.samples[:, channels].any(), f"{where}: is silent")
        require(
            clip.azimuth_deg not in responses,
            f"{where}: a second response for {clip.azimuth_deg:g}°",
        )
        picked = Audio(as_float(audio.samples[:, channels]), audio.sample_rate)
        responses[clip.azimuth_deg] = resample(picked, sample_rate).T

    def response(azimuth_deg: float, room: int) -> np.ndarray:
        require(azimuth_deg in responses, f"{folder}: has no response for {azimuth_deg:g}°")
        return responses[azimuth_deg]

    return Acoustics(sample_rate, array, tuple(sorted(responses)), response, measured.stamp())
