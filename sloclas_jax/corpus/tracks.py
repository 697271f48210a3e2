"""The paths of moving sources: made up, written and read."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from sloclas_jax import tables
from sloclas_jax.corpus.clips import Clip, Corpus
from sloclas_jax.corpus.folder import read_azimuths
from sloclas_jax.errors import require

STEP_S = 0.02
_YAW = "head_yaw_deg"
# The walker: a person's acceleration and pace, and how often they may stop.
_WALK_STEP_S, _ACCELERATION_M_S2, _PACE_M_S = 0.1, 0.86, 1.4
_STOP_EVERY_STEPS, _STOP_CHANCE = 30, 0.2


class Track(NamedTuple):
    """A source's azimuth in the world's frame, and the head's yaw if it turns."""

    time_s: np.ndarray
    azimuth_deg: np.ndarray
    head_yaw_deg: np.ndarray | None = None

    def at(self, time_s: np.ndarray) -> "Track":
        """Interpolated the short way round."""

        def follow(angles_deg: np.ndarray) -> np.ndarray:
            return np.interp(time_s, self.time_s, np.unwrap(angles_deg, period=360)) % 360

        yaw_deg = None if self.head_yaw_deg is None else follow(self.head_yaw_deg)
        return Track(time_s, follow(self.azimuth_deg), yaw_deg)


class Yaw:
    """A head's yaw at any time in a recording."""

    def __init__(self, time_s: np.ndarray, yaw_deg: np.ndarray) -> None:
        self.points = np.array([time_s, np.unwrap(yaw_deg, period=360)])

    def __call__(self, time_s: np.ndarray) -> np.ndarray:
        return np.interp(time_s, *self.points)


def swing_deg(time_s: Any, amplitude_deg: float, period_s: float) -> np.ndarray:
    """The yaw of a head that looks from side to side."""
    return amplitude_deg * np.sin(2 * np.pi * time_s / period_s)


def sweep(duration_s: float, speed_deg_s: float, random: Generator) -> Track:
    time_s = np.arange(0, duration_s + STEP_S, STEP_S)
    return Track(time_s, (random.uniform(0, 360) + speed_deg_s * time_s) % 360)


def walk(duration_s: float, distance_m: float, random: Generator) -> tuple[Track, np.ndarray]:
    """A random walk in polar coordinates, and its distance, which stays near `distance_m`."""
    time_s = np.arange(0, duration_s + _WALK_STEP_S, _WALK_STEP_S)
    radius_m, angle_rad, path = distance_m, random.uniform(0, 2 * np.pi), []
    velocity = np.zeros(2)  # Outwards and around, in m/s.
    for step in range(len(time_s)):
        path.append((np.degrees(angle_rad) % 360, radius_m))
        velocity += _WALK_STEP_S * random.normal(0, _ACCELERATION_M_S2, 2)
        velocity /= max(1.0, float(np.linalg.norm(velocity)) / _PACE_M_S)
        if step % _STOP_EVERY_STEPS == 0:
            velocity[random.random(2) < _STOP_CHANCE] = 0
        if not distance_m / 1.5 < radius_m + _WALK_STEP_S * velocity[0] < distance_m * 1.5:
            velocity[0] *= -1
        radius_m += _WALK_STEP_S * velocity[0]
        angle_rad += _WALK_STEP_S * velocity[1] / radius_m
    azimuth_deg, distances_m = np.transpose(path)
    return Track(time_s, azimuth_deg), distances_m


def write_track(path: Path, track: Track) -> None:
    columns = {name: values for name, values in track._asdict().items() if values is not None}
    tables.write_table(path, list(columns), np.transpose(list(columns.values())).round(3).tolist())


def _read_times(rows: list[tables.Row]) -> np.ndarray:
    time_s = np.array([row.number("time_s") for row in rows])
    for row, step_s in zip(rows[1:], np.diff(time_s), strict=True):
        require(step_s > 0, f"{row.where}: time_s must rise from line to line")
    return time_s


def read_track(path: Path) -> Track:
    rows = tables.read_table(path, required=["time_s", "azimuth_deg"])
    yaw_deg = np.array(read_azimuths(rows, _YAW)) if _YAW in rows[0].cells else None
    return Track(_read_times(rows), np.array(read_azimuths(rows)), yaw_deg)


def track_of(corpus: Corpus, clip: Clip) -> Track:
    """A still clip's has one point."""
    if clip.track and corpus.folder:
        return read_track(corpus.folder / clip.track)
    return Track(np.zeros(1), np.array([clip.azimuth_deg]))


def read_yaw(path: Path) -> Yaw:
    rows = tables.read_table(path, required=["time_s", _YAW])
    return Yaw(_read_times(rows), np.array(read_azimuths(rows, _YAW)))
