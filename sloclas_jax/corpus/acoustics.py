"""The path from a source to the microphones: a simulated room, or measured responses."""

import dataclasses
import functools
import threading
from collections.abc import Callable
from pathlib import Path

import numpy as np

from sloclas_jax.audio.channels import choose_channels
from sloclas_jax.audio.resampling import resample
from sloclas_jax.audio.samples import Audio, as_float
from sloclas_jax.corpus.folder import LABELS, open_folder
from sloclas_jax.errors import InputError, require
from sloclas_jax.geometry import MicArray, array_of_channels, load_array, unit_vectors
from sloclas_jax.settings import SimulateSettings

_DEFAULT_RATE_HZ = 48_000
_GRID_DEG = tuple(float(azimuth) for azimuth in range(0, 360, 5))
# Off the middle, where the images of opposite walls would arrive together.
_ARRAY_PLACE = np.array([0.52, 0.485, 0.45])
# The image count grows with the cube of the order, and later images are 30 dB down or more.
_MAX_ORDER = 80


@dataclasses.dataclass(frozen=True)
class Acoustics:
    """`response(azimuth_deg)` is `(microphones, taps)`. `stamp` identifies measured ones."""

    sample_rate: int
    array: MicArray | None
    azimuths_deg: tuple[float, ...]
    response: Callable[[float], np.ndarray]
    stamp: str = ""


def open_acoustics(settings: SimulateSettings) -> Acoustics:
    acoustics = (
        _measured(Path(settings.responses), settings) if settings.responses else _room(settings)
    )
    if settings.azimuths_deg:
        azimuths = tuple(dict.fromkeys(azimuth % 360 for azimuth in settings.azimuths_deg))
        return dataclasses.replace(acoustics, azimuths_deg=azimuths)
    return acoustics


def _room(settings: SimulateSettings) -> Acoustics:
    import pyroomacoustics  # Here, because it takes a second and measured responses need none.

    array = load_array(settings.array or "respeaker_v2")
    sample_rate = settings.sample_rate or _DEFAULT_RATE_HZ
    size = np.array(settings.room_m)
    centre, positions = size * _ARRAY_PLACE, np.array(array.positions_m)
    microphones = centre + positions - positions.mean(axis=0)
    sources = centre + settings.distance_m * unit_vectors(_GRID_DEG, settings.elevation_deg)
    require(
        all(((points > 0.02) & (points < size - 0.02)).all() for points in (microphones, sources)),
        f"a source {settings.distance_m:g} m from the array does not fit in a room of"
        f" {' x '.join(f'{side:g}' for side in size)} m; change --distance_m or --room_m",
    )
    try:
        absorption, order = (
            pyroomacoustics.inverse_sabine(settings.rt60_s, size) if settings.rt60_s else (1.0, 0)
        )
    except ValueError as error:
        raise InputError(
            f"--rt60_s={settings.rt60_s:g} is too short for a room this large; 0 is anechoic"
        ) from error

    @functools.cache
    def compute(azimuth_deg: float) -> np.ndarray:
        room = pyroomacoustics.ShoeBox(
            size,
            fs=sample_rate,
            materials=pyroomacoustics.Material(absorption),
            max_order=min(order, _MAX_ORDER),
        )
        room.add_source(
            centre + settings.distance_m * unit_vectors(azimuth_deg, settings.elevation_deg)
        )
        room.add_microphone_array(microphones.T)
        room.compute_rir()
        taps = min(len(response) for (response,) in room.rir)
        return np.array([response[:taps] for (response,) in room.rir], np.float32)

    # pyroomacoustics uses every core itself; the lock keeps two threads off one azimuth.
    lock = threading.Lock()

    def response(azimuth_deg: float) -> np.ndarray:
        with lock:
            return compute(azimuth_deg)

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
        channels = choose_channels(
            audio.samples.shape[1], asked=settings.channels, array=array, needed=needed, where=where
        )
        needed = len(channels)
        require(audio.samples[:, channels].any(), f"{where}: is silent")
        require(
            clip.azimuth_deg not in responses,
            f"{where}: a second response for {clip.azimuth_deg:g}°",
        )
        picked = Audio(as_float(audio.samples[:, channels]), audio.sample_rate)
        responses[clip.azimuth_deg] = resample(picked, sample_rate).T

    def response(azimuth_deg: float) -> np.ndarray:
        require(azimuth_deg in responses, f"{folder}: has no response for {azimuth_deg:g}°")
        return responses[azimuth_deg]

    return Acoustics(sample_rate, array, tuple(sorted(responses)), response, measured.stamp())
