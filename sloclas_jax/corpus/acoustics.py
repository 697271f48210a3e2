"""The path from a source to the microphones: a simulated room, or measured responses."""

import dataclasses
import functools
import threading
from collections.abc import Callable
from pathlib import Path

import numpy as np

from sloclas_jax import heads
from sloclas_jax.audio.channels import ChannelRule
from sloclas_jax.audio.resampling import resample
from sloclas_jax.audio.samples import Audio, as_float
from sloclas_jax.corpus.folder import LABELS, open_folder
from sloclas_jax.corpus.rooms import make_rooms
from sloclas_jax.errors import require
from sloclas_jax.geometry import HEAD, MicArray, array_of_channels, load_array
from sloclas_jax.settings import SimulateSettings

_DEFAULT_RATE_HZ = 48_000
_GRID_DEG = tuple(float(azimuth) for azimuth in range(0, 360, 5))

# Gives `(microphones, taps)` for an azimuth and a room's number.
Response = Callable[[float, int], np.ndarray]


@dataclasses.dataclass(frozen=True)
class Acoustics:
    """`ring_deg` are the azimuths that it has by default. `stamp` identifies measured responses."""

    sample_rate: int
    array: MicArray | None
    ring_deg: tuple[float, ...]
    response: Response
    stamp: str = ""


def open_acoustics(settings: SimulateSettings, array: MicArray | None = None) -> Acoustics:
    """`array` stands in for the one that the settings name."""
    if heads.is_sofa(settings.responses):
        dry = _measured_head(Path(str(settings.responses)), settings)
    elif settings.responses:
        dry = _measured(Path(settings.responses), settings)
    else:
        require(
            not heads.is_sofa(settings.array), "to simulate a SOFA file, give it as --responses"
        )
        array = array or load_array(settings.array or "respeaker_v2")
        rate = settings.sample_rate or _DEFAULT_RATE_HZ
        if not array.is_head:
            return _in_open_air(array, rate, settings)
        dry = Acoustics(rate, HEAD, _GRID_DEG, lambda at, _: heads.sphere_response(at, rate))
    return _in_rooms(dry, settings)


def _once(compute: Response) -> Response:
    """A lock for each response keeps two threads from computing it."""
    cached, locks = functools.cache(compute), dict[tuple[float, int], threading.Lock]()

    def response(azimuth_deg: float, room: int) -> np.ndarray:
        with locks.setdefault((azimuth_deg, room), threading.Lock()):
            return cached(azimuth_deg, room)

    return response


def _in_open_air(array: MicArray, sample_rate: int, settings: SimulateSettings) -> Acoustics:
    """Microphones with no body between them."""
    rooms = make_rooms(settings, array)
    response = _once(lambda at, room: rooms[room].response(array, at, sample_rate))
    return Acoustics(sample_rate, array, _GRID_DEG, response)


def _in_rooms(dry: Acoustics, settings: SimulateSettings) -> Acoustics:
    """Adds the echoes of the settings' rooms, each heard through the response nearest to it."""
    require(not settings.elevation_deg, "--elevation_deg goes with neither a head nor --responses")
    if not settings.rt60_s and settings.rooms == 1:
        return dataclasses.replace(dry, response=_once(dry.response))
    rooms = [
        dataclasses.replace(r, elevation_deg=0) for r in make_rooms(settings, dry.array or HEAD)
    ]
    ring = {at: dry.response(at, 0) for at in dry.ring_deg[:: len(dry.ring_deg) // 30 or 1]}

    def response(azimuth_deg: float, room: int) -> np.ndarray:
        direct = dry.response(azimuth_deg, 0)
        return rooms[room].reverberate(direct, ring, azimuth_deg, dry.sample_rate)

    return dataclasses.replace(dry, response=_once(response))


def _measured_head(path: Path, settings: SimulateSettings) -> Acoustics:
    require(not settings.channels, f"{path}: a head has two ears, so drop --channels")
    head = heads.read_sofa(path)
    head = head.flipped() if settings.flip_azimuths else head
    require(
        not head.is_reversed,
        f"{path}: its azimuths run against its level differences, so a source labelled left would"
        f" be on the right; {'drop' if settings.flip_azimuths else 'add'} --flip_azimuths",
    )
    rate = settings.sample_rate or head.sample_rate

    def response(azimuth_deg: float, room: int) -> np.ndarray:
        return resample(Audio(head.response(azimuth_deg).T, head.sample_rate), rate).T

    ring_deg = tuple(filter(head.covers, _GRID_DEG)) or tuple(head.azimuths_deg.tolist())
    return Acoustics(rate, HEAD, ring_deg, response, head.digest)


def _measured(folder: Path, settings: SimulateSettings) -> Acoustics:
    require(
        (folder / LABELS).is_file(),
        f"{folder}: --responses needs a SOFA file, or a folder with {LABELS}",
    )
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

    array = array and dataclasses.replace(array, swapped=False)  # `choose` has put them right.
    return Acoustics(sample_rate, array, tuple(sorted(responses)), response, measured.stamp())
