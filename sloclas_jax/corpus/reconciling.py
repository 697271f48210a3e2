"""The turn, mirror and channel order that bring an array's drawing onto its fitted geometry."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from sloclas_jax.geometry import MicArray

# As shares of the array's width: a match, and how much worse a simpler explanation may be.
_MAX_MISFIT, _AS_GOOD = 0.12, 0.02


class Reconciliation(NamedTuple):
    """Channel c is the drawing's microphone `order[c]`. The drawing is mirrored in its x axis, if
    at all, and then turned. Sound finds the array `scale` times as large as it is drawn."""

    order: tuple[int, ...]
    mirrored: bool
    rotation_deg: float
    scale: float
    misfit: float

    def apply(self, drawn: MicArray, *, resize: bool) -> MicArray:
        positions = np.array(drawn.positions_m)[list(self.order)]
        plan = _plan(positions, self.mirrored) * np.exp(1j * np.radians(self.rotation_deg))
        moved = np.stack([plan.real, plan.imag, positions[:, 2]], axis=1) * (
            self.scale if resize else 1
        )
        return MicArray(tuple(map(tuple, (moved.round(6) + 0.0).tolist())), drawn.preset)


def _plan(positions: np.ndarray, mirrored: bool = False) -> np.ndarray:
    """Seen from above, as complex numbers."""
    return positions @ [1, -1j if mirrored else 1j, 0]


def reconcile(drawn: MicArray, fitted: MicArray, channels: list[int]) -> Reconciliation | None:
    """`fitted` has only the working `channels`. None if no arrangement of the drawing fits it.

    A symmetric array has several answers, which give the same positions. The one that moves the
    fewest channels is taken.
    """
    heard = _plan(np.array(fitted.positions_m))
    heard -= heard.mean()
    gaps = np.abs(heard[:, None] - heard)
    one, other = np.unravel_index(gaps.argmax(), gaps.shape)
    elsewhere = np.arange(len(drawn)) != np.array(channels)[:, None]
    found = []
    for mirrored in (False, True):
        plan = _plan(np.array(drawn.positions_m), mirrored)
        for first, second in itertools.permutations(plan, 2):
            if abs(second - first) < 1e-4:
                continue
            placed = heard[one] + (plan - first) * (heard[other] - heard[one]) / (second - first)
            costs = np.abs(heard[:, None] - placed) / gaps.max() + 1e-3 * elsewhere
            matched = linear_sum_assignment(costs)[1]
            centred = plan[matched] - plan[matched].mean()
            factor = np.vdot(centred, heard) / np.vdot(centred, centred)
            misfit = np.abs(centred * factor - heard).mean() / gaps.max()
            order = _completed(dict(zip(channels, matched.tolist(), strict=True)), len(drawn))
            rotation_deg = float(np.degrees(np.angle(factor))) % 360
            found.append(
                Reconciliation(order, mirrored, rotation_deg, float(abs(factor)), float(misfit))
            )
    least = min(each.misfit for each in found)
    if least > _MAX_MISFIT:
        return None
    return min(
        (each for each in found if each.misfit <= least + _AS_GOOD),
        key=lambda each: (np.sum(np.not_equal(each.order, range(len(drawn)))), each.mirrored),
    )


def _completed(matched: dict[int, int], count: int) -> tuple[int, ...]:
    """Broken channels get the places that are left."""
    left = (place for place in range(count) if place not in matched.values())
    return tuple(matched[channel] if channel in matched else next(left) for channel in range(count))
