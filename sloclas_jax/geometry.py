"""Microphone arrays and circular angles.

Azimuth is in degrees, counter-clockwise from +x seen from above.
"""

import dataclasses
import functools
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sloclas_jax import files, heads, tables
from sloclas_jax.errors import InputError, require

SPEED_OF_SOUND_M_S = 343.0
AZIMUTH_BINS = 360
MAX_MICROPHONES = 64
MAX_APERTURE_M = 4.0
_LINE_ASPECT = 0.03
# Sound takes as long round a head as it would between open microphones this much further apart.
_HEAD_DETOUR = 1.74


def turn_deg(to_deg: Any, from_deg: Any) -> Any:
    """The signed turn from one azimuth to another, in [-180, 180), for NumPy or JAX.

    >>> turn_deg(2.0, 359.0)
    3.0
    """
    return (to_deg - from_deg + 180) % 360 - 180


def angular_error_deg(estimate_deg: Any, truth_deg: Any) -> Any:
    """Shortest way round the circle between two azimuths, in [0, 180]."""
    return abs(turn_deg(estimate_deg, truth_deg))


def mirrored(scores: Any) -> Any:
    """Scores round the circle with front and back exchanged, as two ears may confuse them."""
    bins = scores.shape[-1]
    return scores[..., (bins // 2 - np.arange(bins)) % bins]


def turned(scores: Any, by_deg: Any) -> Any:
    """`(steps, bins)` of scores round the circle, each turned by its own angle. NumPy or JAX."""
    xp, bins = scores.__array_namespace__(), scores.shape[-1]
    whole, part = xp.divmod(by_deg[:, None] * bins / 360, 1)
    moved = xp.take_along_axis(scores, (xp.arange(bins) - whole.astype(int)) % bins, axis=-1)
    return moved + part * (xp.roll(moved, 1, axis=-1) - moved)


def peak_deg(scores: Any) -> Any:
    """The azimuth of the highest bin, refined by a parabola through it and its neighbours.

    For NumPy or JAX.

    >>> scores = np.zeros(360)
    >>> scores[[359, 0]] = 1
    >>> float(peak_deg(scores))
    359.5
    """
    xp, bins = scores.__array_namespace__(), scores.shape[-1]
    top = scores.argmax(axis=-1)
    around = xp.take_along_axis(scores, (top[..., None] + xp.arange(-1, 2)) % bins, axis=-1)
    before, at, after = (around[..., index] for index in range(3))
    # The floor's square must not underflow, or flat scores would have a gradient of NaN.
    shift = (after - before) / (2 * xp.maximum(2 * at - before - after, 1e-12))
    return (top + shift) * (360 / bins) % 360


def unit_vectors(azimuth_deg: ArrayLike, elevation_deg: ArrayLike = 0.0) -> np.ndarray:
    """`(..., 3)` vectors that point at the source."""
    azimuth, elevation = np.broadcast_arrays(np.radians(azimuth_deg), np.radians(elevation_deg))
    flat = np.cos(elevation)
    return np.stack([flat * np.cos(azimuth), flat * np.sin(azimuth), np.sin(elevation)], axis=-1)


@dataclasses.dataclass(frozen=True)
class MicArray:
    """Where the microphones are, in channel order; and the preset's name, if it is one.

    The preset `head` is a sphere with two ears, unless it was `measured`. If they are `swapped`,
    the right ear comes first.
    """

    positions_m: tuple[tuple[float, ...], ...]
    preset: str | None = None
    measured: heads.MeasuredHead | None = dataclasses.field(default=None, repr=False)
    swapped: bool = dataclasses.field(default=False, repr=False)

    def __len__(self) -> int:
        return len(self.positions_m)

    @property
    def is_head(self) -> bool:
        return self.preset == "head"

    @property
    def distances_m(self) -> np.ndarray:
        """Between each two microphones, as sound finds them."""
        positions = np.array(self.positions_m) * (_HEAD_DETOUR if self.is_head else 1)
        return np.linalg.norm(positions[:, None] - positions, axis=-1)

    def max_delay(self, sample_rate: int) -> float:
        """The longest delay between two microphones, in samples."""
        return float(self.distances_m.max()) / SPEED_OF_SOUND_M_S * sample_rate

    def phases(
        self, frequencies_hz: np.ndarray, azimuth_deg: np.ndarray, elevation_deg: float = 0.0
    ) -> np.ndarray:
        """`(azimuths, pairs, frequencies)`: how far a pair's first microphone leads its second."""
        if self.is_head:
            transfer = self.measured.transfer if self.measured else heads.sphere_transfer
            ears = transfer(self.fold(azimuth_deg), frequencies_hz)
            return np.angle(ears[:, :1] * ears[:, 1:].conj()).astype(np.float32)
        positions, (first, second) = np.array(self.positions_m), np.triu_indices(len(self), 1)
        lead_m = unit_vectors(azimuth_deg, elevation_deg) @ (positions[first] - positions[second]).T
        turn = 2 * np.pi / SPEED_OF_SOUND_M_S * frequencies_hz
        return np.multiply(lead_m[..., None], turn, dtype=np.float32)

    def diffuse_coherence(self, frequencies_hz: np.ndarray) -> np.ndarray:
        """`(frequencies, mics, mics)`, for noise that comes equally from all around."""
        return np.sinc(2 * frequencies_hz[:, None, None] * self.distances_m / SPEED_OF_SOUND_M_S)

    def extents_m(self) -> tuple[np.ndarray, np.ndarray]:
        """The array's two widths seen from above, longest first, and their directions."""
        plan = np.array(self.positions_m)[:, :2]
        axes = np.linalg.svd(plan - plan.mean(axis=0))[2]
        return np.ptp(plan @ axes.T, axis=0), axes

    @functools.cached_property
    def line_deg(self) -> float | None:
        """The bearing of an array that is a line seen from above. A head's runs to its right."""
        if self.is_head:
            return 270.0
        (length, width), axes = self.extents_m()
        if width > _LINE_ASPECT * length:
            return None
        return round(float(np.degrees(np.arctan2(axes[0, 1], axes[0, 0]))), 3) % 180

    def fold(self, azimuth_deg: Any) -> Any:
        """A line cannot tell its two sides apart, so its answers go on the counter-clockwise one.

        >>> MicArray(((0, 0, 0), (0.1, 0, 0))).fold(300.0)
        60.0
        """
        if self.line_deg is None:
            return azimuth_deg
        return (self.line_deg + angular_error_deg(azimuth_deg, self.line_deg)) % 360

    def matches(self, other: "MicArray") -> bool:
        kind = len(self), self.is_head, self.swapped
        return kind == (len(other), other.is_head, other.swapped) and np.allclose(
            self.positions_m, other.positions_m, rtol=0, atol=1e-4
        )

    def microphones_in(self, file_channels: int) -> tuple[int, ...] | None:
        """Which channels are the microphones, where a preset's board records others too."""
        return _BOARD_LAYOUTS.get((self.preset, file_channels))

    def to_json(self) -> dict[str, Any]:
        fields = {name: getattr(self, name) for name in ("positions_m", "preset", "swapped")}
        return {name: value for name, value in fields.items() if value}


HEAD = MicArray(((0.0, heads.RADIUS_M, 0.0), (0.0, -heads.RADIUS_M, 0.0)), preset="head")
PRESETS = {
    "head": HEAD,
    "respeaker_v2": MicArray(
        ((-0.032, 0.0, 0.0), (0.0, -0.032, 0.0), (0.032, 0.0, 0.0), (0.0, 0.032, 0.0)),
        preset="respeaker_v2",
    ),
}
_BOARD_LAYOUTS: dict[tuple[str | None, int], tuple[int, ...]] = {("respeaker_v2", 6): (1, 2, 3, 4)}


def array_of_channels(
    array: MicArray | None, channels: Sequence[int] | None, file_channels: int
) -> MicArray | None:
    """What `--channels` leaves of an array that lists every channel of the files beside it."""
    if (
        array
        and channels
        and len(array) == file_channels
        and set(channels) <= set(range(len(array)))
    ):
        if array.is_head:
            return array
        return MicArray(tuple(array.positions_m[channel] for channel in channels))
    return array


def array_from_json(value: Any, *, where: object) -> MicArray:
    shape = f'{where}: expected {{"positions_m": [[x, y, z], ...]}}'
    try:
        value = {key.strip().lower(): item for key, item in value.items()}
        positions = np.array(value["positions_m"], dtype=float)
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise InputError(shape) from error
    require(positions.ndim == 2 and positions.shape[1] in (2, 3), shape)
    require((np.abs(positions) < 1e9).all(), f"{where}: a position is missing, or is not a number")
    require(
        2 <= len(positions) <= MAX_MICROPHONES,
        f"{where}: an array has 2 to {MAX_MICROPHONES} microphones, not {len(positions)}",
    )
    positions = np.pad(positions, ((0, 0), (0, 3 - positions.shape[1])))
    preset = value.get("preset")
    array = MicArray(
        tuple(map(tuple, positions.tolist())),
        preset and str(preset),
        swapped=preset == "head" and value.get("swapped") is True,
    )
    require(len(array) == 2 or not array.is_head, f"{where}: a head has two microphones")
    aperture_m = array.distances_m.max()
    require(
        aperture_m <= MAX_APERTURE_M,
        f"{where}: the array is {aperture_m:g} m wide, over the limit of {MAX_APERTURE_M:g} m;"
        " are the positions in millimetres or centimetres?",
    )
    require(
        np.count_nonzero(array.distances_m < 1e-4) == len(array),
        f"{where}: two microphones are in the same place",
    )
    return array


def load_array(name: str | Path) -> MicArray:
    """A preset, the array in a JSON or CSV file, or the head in a SOFA file."""
    if heads.is_sofa(name):
        head = heads.read_sofa(Path(name))
        require(
            all(head.covers(azimuth_deg) for azimuth_deg in range(-90, 91)),
            f"{name}: does not cover the front half of the horizon, so it cannot steer",
        )
        if head.is_reversed:
            print(f"{name}: its azimuths run clockwise, so they are flipped.", file=sys.stderr)
            head = head.flipped()
        return dataclasses.replace(HEAD, measured=head)
    if str(name) in PRESETS:
        return PRESETS[str(name)]
    require(Path(name).is_file(), f"{name}: neither an array file nor one of {', '.join(PRESETS)}")
    if Path(name).suffix.lower() in (".csv", ".tsv"):
        rows = tables.read_table(Path(name), required=["x_m", "y_m"])
        axes = [axis for axis in ("x_m", "y_m", "z_m") if axis in rows[0].cells]
        return array_from_json(
            {"positions_m": [list(map(row.number, axes)) for row in rows]}, where=name
        )
    return array_from_json(files.read_json(Path(name)), where=name)
