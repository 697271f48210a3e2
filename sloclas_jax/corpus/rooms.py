"""Shoebox rooms, rendered by pyroomacoustics' image method."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.fft
from numpy.random import Generator

from sloclas_jax.errors import InputError, require
from sloclas_jax.geometry import SPEED_OF_SOUND_M_S, MicArray, angular_error_deg, unit_vectors
from sloclas_jax.settings import SimulateSettings

# Off the middle, where the images of opposite walls would arrive together.
_PLACE = (0.52, 0.485, 0.45)
_CLEARANCE_M = 0.02
# The image count grows with the cube of the order, and later images are 30 dB down or more.
_MAX_ORDER = 80
_LOWEST_HZ = 20.0


@dataclasses.dataclass(frozen=True)
class Room:
    """`place` is where the array stands, as shares of the sides; `turn_deg` is how it faces."""

    size_m: tuple[float, ...]
    rt60_s: float
    distance_m: float
    elevation_deg: float
    place: tuple[float, ...] = _PLACE
    turn_deg: float = 0.0

    @property
    def _rotation(self) -> np.ndarray:
        cos, sin, _ = unit_vectors(self.turn_deg)
        return np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])

    def _in_room(self, points_m: np.ndarray) -> np.ndarray:
        return points_m @ self._rotation + np.multiply(self.size_m, self.place)

    def _microphones(self, array: MicArray) -> np.ndarray:
        return self._in_room(np.array(array.positions_m) - np.mean(array.positions_m, axis=0))

    def _sources(self, azimuth_deg: float | np.ndarray) -> np.ndarray:
        return self._in_room(self.distance_m * unit_vectors(azimuth_deg, self.elevation_deg))

    def fits(self, array: MicArray) -> bool:
        points = np.concatenate([self._microphones(array), self._sources(np.arange(360))])
        return bool(((points > _CLEARANCE_M) & (points + _CLEARANCE_M < self.size_m)).all())

    def response(self, array: MicArray, azimuth_deg: float, sample_rate: int) -> np.ndarray:
        """`(microphones, taps)`."""
        room = self._shoebox(self._microphones(array), azimuth_deg, sample_rate)
        room.compute_rir()
        taps = min(len(response) for (response,) in room.rir)
        return np.array([response[:taps] for (response,) in room.rir], np.float32)

    def reverberate(
        self,
        direct: np.ndarray,
        ring: Mapping[float, np.ndarray],
        azimuth_deg: float,
        sample_rate: int,
    ) -> np.ndarray:
        """A direct response, and then each echo through the nearest of a ring of responses.

        A ring has no elevations. An echo takes the azimuth that is as far to the side as it is,
        which keeps its delay between two ears.
        """
        if not self.rt60_s:
            return direct
        centre = self._in_room(np.zeros((1, 3)))
        room = self._shoebox(centre, azimuth_deg, sample_rate)
        room.image_source_model()
        (source,) = room.sources
        offsets, echoes = (source.images.T - centre) @ self._rotation.T, source.orders > 0
        (x, y, _), distance_m = offsets[echoes].T, np.linalg.norm(offsets[echoes], axis=1)
        side_deg = np.degrees(np.arcsin(y / distance_m))
        # A ring with only a front half also serves for the back.
        degrees, ring_deg = np.arange(360)[:, None], np.array(list(ring))
        errors = angular_error_deg(degrees, ring_deg), angular_error_deg(180 - degrees, ring_deg)
        nearest = np.minimum(errors[0], errors[1] + 15).argmin(axis=1)
        nearest = nearest[np.rint(np.where(x >= 0, side_deg, 180 - side_deg)).astype(int) % 360]

        delays = np.rint((distance_m - self.distance_m) / SPEED_OF_SOUND_M_S * sample_rate)
        taps = min(int(delays.max()), round(self.rt60_s * sample_rate)) + 1
        gains = source.damping[0, echoes] * self.distance_m / distance_m * (delays < taps)
        places = nearest * taps + delays.clip(0, taps - 1).astype(int)
        trains = np.bincount(places, gains, len(ring) * taps).reshape(len(ring), 1, taps)
        length = taps + direct.shape[1]
        size = scipy.fft.next_fast_len(length, real=True)
        spectra = (
            scipy.fft.rfft(np.float32(train), size) * scipy.fft.rfft(response, size)
            for train, response in zip(trains, ring.values(), strict=True)
        )
        # Images are all of one sign, and would pile up at the lowest frequencies.
        high_pass = 1 - 1 / (1 + 1j * np.fft.rfftfreq(size, 1 / sample_rate) / _LOWEST_HZ)
        wet = scipy.fft.irfft(sum(spectra) * high_pass**2 + scipy.fft.rfft(direct, size), size)
        return wet[:, :length].astype(np.float32)

    def _shoebox(self, microphones_m: np.ndarray, azimuth_deg: float, sample_rate: int) -> Any:
        import pyroomacoustics as pra  # Here, since it is slow and measured responses need none.

        try:
            absorption, order = (
                pra.inverse_sabine(self.rt60_s, self.size_m) if self.rt60_s else (1.0, 0)
            )
        except ValueError as error:
            raise InputError(
                f"--rt60_s={self.rt60_s:g} is too short for a room this large; 0 is anechoic"
            ) from error
        materials = pra.Material(absorption)
        room = pra.ShoeBox(
            self.size_m, sample_rate, materials=materials, max_order=min(order, _MAX_ORDER)
        )
        room.add_source(self._sources(azimuth_deg))
        room.add_microphone_array(microphones_m.T)
        return room


def make_rooms(settings: SimulateSettings, array: MicArray) -> list[Room]:
    """The room that the settings describe, and then random ones."""
    rooms = [Room(settings.room_m, settings.rt60_s, settings.distance_m, settings.elevation_deg)]
    require(
        rooms[0].fits(array),
        f"a source {settings.distance_m:g} m from the array does not fit in a room of"
        f" {' x '.join(map(str, settings.room_m))} m; change --distance_m or --room_m",
    )
    random = np.random.default_rng(settings.seed)
    while len(rooms) < settings.rooms:
        if (room := _random_room(random, anechoic=len(rooms) % 4 == 1)).fits(array):
            rooms.append(room)
    return rooms


def _random_room(random: Generator, *, anechoic: bool) -> Room:
    return Room(
        size_m=tuple(random.uniform([4, 4, 2.6], [10, 10, 4])),
        rt60_s=0.0 if anechoic else random.uniform(0.2, 0.5),
        distance_m=random.uniform(0.8, 3),
        elevation_deg=random.uniform(-5, 25),
        place=tuple(random.uniform(0.3, 0.6, 3)),
        turn_deg=random.uniform(0, 360),
    )
