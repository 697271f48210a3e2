"""How a head shapes what its two ears hear: a sphere, or the measurements in a SOFA file.

Azimuth 0 is ahead and 90 is to the left. Ear 0 is the left one.
"""

import dataclasses
from pathlib import Path

import numpy as np
import xxhash

from sloclas_jax.errors import InputError, require

RADIUS_M = 0.0875
_RADIUS_S = RADIUS_M / 343.0
# Brown and Duda's shadow is deepest, at this gain, this far round from the ear.
_DEEPEST_GAIN, _DEEPEST_DEG = 0.1, 150.0
# Responses are interpolated across gaps up to this wide.
_WIDEST_GAP_DEG = 16.0
_MAX_ELEVATION_DEG, _MAX_TAPS = 10.0, 1 << 20
# What follows the first arrival by more than this is the room.
_DIRECT_S = 0.003
_FINE = 16


def sphere_transfer(azimuth_deg: np.ndarray, frequencies_hz: np.ndarray) -> np.ndarray:
    """`(azimuths, 2, frequencies)`: Woodworth's delay, and a one-pole shadow."""
    sine = np.sin(np.radians(azimuth_deg))
    off_ear = np.arccos(np.stack([sine, -sine], axis=-1))[..., None]
    delay_s = _RADIUS_S * np.where(off_ear < np.pi / 2, -np.cos(off_ear), off_ear - np.pi / 2)
    treble = 1 + _DEEPEST_GAIN / 2 + (1 - _DEEPEST_GAIN / 2) * np.cos(off_ear * 180 / _DEEPEST_DEG)
    pitch = 1j * np.pi * frequencies_hz * _RADIUS_S
    return (1 + treble * pitch) / (1 + pitch) * np.exp(-2j * np.pi * frequencies_hz * delay_s)


def sphere_response(azimuth_deg: float, sample_rate: int) -> np.ndarray:
    """`(2, taps)`."""
    taps = 2 * round(0.004 * sample_rate)
    transfer = sphere_transfer(np.array(azimuth_deg), np.fft.rfftfreq(taps, 1 / sample_rate))
    return (np.fft.fftshift(np.fft.irfft(transfer), -1) * np.hanning(taps)).astype(np.float32)


@dataclasses.dataclass(frozen=True)
class MeasuredHead:
    """Responses, `(azimuths, 2, taps)`, at rising azimuths round the horizon."""

    name: str = dataclasses.field(compare=False)
    azimuths_deg: np.ndarray = dataclasses.field(compare=False)
    responses: np.ndarray = dataclasses.field(compare=False)
    sample_rate: int
    digest: str

    @property
    def is_reversed(self) -> bool:
        """Whether the right ear is the louder for the azimuths that should be on the left."""
        energy = np.square(self.responses).sum(axis=-1) + 1e-30
        return np.sin(np.radians(self.azimuths_deg)) @ np.log(energy[:, 0] / energy[:, 1]) < 0

    def flipped(self) -> "MeasuredHead":
        return _head(self.name, -self.azimuths_deg, self.responses, self.sample_rate)

    def _between(self, azimuth_deg: float) -> tuple[int, int, float] | None:
        """The measurements on either side, and the second's share. None if they are too far."""
        behind_deg = (azimuth_deg - self.azimuths_deg + 1e-3) % 360 - 1e-3
        first = int(behind_deg.argmin())
        second = (first + 1) % len(behind_deg)
        if behind_deg[first] < 1e-3:
            return first, first, 0.0
        gap_deg = (self.azimuths_deg[second] - self.azimuths_deg[first]) % 360
        return (
            (first, second, behind_deg[first] / gap_deg) if 0 < gap_deg <= _WIDEST_GAP_DEG else None
        )

    def covers(self, azimuth_deg: float) -> bool:
        return self._between(azimuth_deg) is not None

    def response(self, azimuth_deg: float) -> np.ndarray:
        """`(2, taps)`. Neighbours are lined up in time before mixing, or they would comb."""
        if not (found := self._between(azimuth_deg)):
            raise InputError(f"{self.name}: has no response near {azimuth_deg:g}°")
        first, second, share = found
        if not share:
            return self.responses[first]
        taps = self.responses.shape[-1]
        one, other = np.fft.rfft(self.responses[[first, second]], 2 * taps)
        peak = np.fft.irfft(other * one.conj(), 2 * taps * _FINE).argmax(axis=-1)
        lag = (peak / _FINE + taps) % (2 * taps) - taps
        turn = 2j * np.pi * np.fft.rfftfreq(2 * taps) * lag[:, None]
        mixed = ((1 - share) * one + share * other * np.exp(turn)) * np.exp(-share * turn)
        return np.fft.irfft(mixed)[:, :taps].astype(np.float32)

    def transfer(self, azimuth_deg: np.ndarray, frequencies_hz: np.ndarray) -> np.ndarray:
        """As `sphere_transfer`, of the direct sound. Above the measured band it is the sphere."""
        responses = np.array([self.response(azimuth) for azimuth in azimuth_deg])
        envelope = np.abs(responses).max(axis=1)
        arrival = np.argmax(envelope > envelope.max(axis=1, keepdims=True) / 4, axis=1)
        time_s = np.arange(responses.shape[-1]) / self.sample_rate
        window = (3 - 2 * (time_s - time_s[arrival, None]) / _DIRECT_S).clip(0, 1)
        used = window.any(axis=0)
        waves = np.exp(-2j * np.pi * np.outer(time_s[used], frequencies_hz))
        measured = (responses * window[:, None])[..., used] @ waves
        in_band = frequencies_hz < self.sample_rate / 2
        return np.where(in_band, measured, sphere_transfer(azimuth_deg, frequencies_hz))


def _head(name: str, azimuths_deg: np.ndarray, responses: np.ndarray, rate: int) -> MeasuredHead:
    """Of several responses at one azimuth, the first is kept."""
    azimuths_deg, kept = np.unique(azimuths_deg.round(2) % 360, return_index=True)
    digest = xxhash.xxh3_64_hexdigest(azimuths_deg.tobytes() + responses[kept].tobytes())
    return MeasuredHead(name, azimuths_deg, responses[kept], rate, digest)


def is_sofa(name: object) -> bool:
    return str(name).lower().endswith(".sofa")


def read_sofa(path: Path) -> MeasuredHead:
    """The horizon of a SOFA file, at its farthest distance. Its first receiver is the left ear."""
    import h5py  # Here, since only SOFA needs it.

    def spherical(variable: h5py.Dataset) -> np.ndarray:
        points = np.reshape(variable, (-1, 3))
        if "cartesian" not in str(variable.attrs.get("Type")).lower():
            return points.T
        x, y, z = points.T
        angles_deg = np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])
        return np.array([*angles_deg, np.linalg.norm(points, axis=1)])

    require(path.is_file(), f"{path}: no such file")
    try:
        with h5py.File(path, "r") as file:
            count, ears, taps = file["Data.IR"].shape
            require(ears == 2, f"{path}: has {ears} receivers, but a head has 2")
            require(taps <= _MAX_TAPS, f"{path}: its responses are over {_MAX_TAPS} samples long")
            # Either the source went round the head, or the head turned.
            source, view = (spherical(file[name]) for name in ("SourcePosition", "ListenerView"))
            azimuth_deg, elevation_deg, distance_m = np.broadcast_to(source, (3, count))
            tilt_deg = np.abs(elevation_deg)
            level = tilt_deg <= min(tilt_deg.min() + 2.5, _MAX_ELEVATION_DEG)
            require(level.any(), f"{path}: has no measurements near the horizon")
            rows = np.flatnonzero(level & (distance_m >= 0.9 * distance_m[level].max()))
            responses = file["Data.IR"][rows].astype(np.float32)
            delays = np.rint(np.broadcast_to(file["Data.Delay"], (count, 2))[rows]).astype(int)
            rate = round(np.ravel(file["Data.SamplingRate"])[0])
    except InputError:
        raise
    except (OSError, KeyError, ValueError, TypeError, IndexError, AttributeError) as error:
        raise InputError(f"{path}: not a SOFA file of impulse responses: {error}") from error
    require(
        np.isfinite(responses).all()
        and responses.any()
        and 0 <= delays.min() <= delays.max() < rate,
        f"{path}: its responses are silent, or not finite, or have impossible delays",
    )
    delayed = np.zeros((len(rows), 2, taps + delays.max()), np.float32)
    np.put_along_axis(delayed, delays[..., None] + np.arange(taps), responses, axis=-1)
    order = np.argsort(tilt_deg[rows], kind="stable")
    return _head(str(path), (azimuth_deg - view[0])[rows][order], delayed[order], rate)
