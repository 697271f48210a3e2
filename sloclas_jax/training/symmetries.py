"""The turns and mirrors that map an array onto itself. Each is only a swap of channels."""

from typing import NamedTuple

import numpy as np

from sloclas_jax.geometry import MicArray

# As a share of the array's width.
_TOLERANCE = 0.02


class Symmetries(NamedTuple):
    """Taking the channels in an order moves a source to `sign * azimuth + turn`."""

    orders: np.ndarray
    signs: np.ndarray
    turns_deg: np.ndarray


def find_symmetries(array: MicArray | None, microphones: int) -> Symmetries:
    """Only the identity for no array, and for a line, which may be a head or be used on one side.

    >>> from sloclas_jax.geometry import PRESETS
    >>> sorted(find_symmetries(PRESETS["respeaker_v2"], 4).turns_deg.round().tolist())
    [0.0, 0.0, 90.0, 90.0, 180.0, 180.0, 270.0, 270.0]
    """
    found = {(tuple(range(microphones)), 1): 0.0}
    if array and array.line_deg is None:
        places = np.array(array.positions_m) @ [1, 1j, 0]
        places -= places.mean()
        far, limit = np.abs(places).argmax(), _TOLERANCE * array.distances_m.max()
        for sign, seen in ((1, places), (-1, places.conj())):
            for target in places:
                moved = seen * np.exp(1j * np.angle(target / seen[far]))
                order = np.abs(places[:, None] - moved).argmin(axis=1)
                turn = np.angle(np.vdot(seen[order], places))
                misfit = np.abs(seen[order] * np.exp(1j * turn) - places).max()
                if misfit <= limit and len(set(order)) == microphones:
                    turn_deg = np.degrees(turn)
                    if sign == 1:  # A turn that repeats is a whole share of the circle.
                        turn_deg = _nearest_share(turn_deg, order)
                    found.setdefault((tuple(order), sign), round(turn_deg, 4) % 360)
    orders, signs = map(np.array, zip(*found, strict=True))
    return Symmetries(orders, signs.astype(np.float32), np.array(list(found.values()), np.float32))


def _nearest_share(turn_deg: float, order: np.ndarray) -> float:
    repeats, swapped = 1, order
    while (swapped != np.arange(len(order))).any():
        repeats, swapped = repeats + 1, swapped[order]
    return round(turn_deg * repeats / 360) * 360 / repeats
