"""Gathering active segments into events: one for each direction, across short gaps."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import jax
import numpy as np

from sloclas_jax.geometry import AZIMUTH_BINS, angular_error_deg
from sloclas_jax.models.base import Embedding

# A segment joins an event that is this close, or whose direction fits it nearly as well as its own.
# Within a sound, echoes excuse more than they do at a new onset.
_SAME_DEG, _SAME_SHARE, _SAME_SHARE_AFTER_GAP = 15.0, 0.8, 0.97
_STRONG_SEGMENTS, _PAUSE_SEGMENTS = 2, 2
# Recorders often start with a thump, which alone makes no event.
_SETTLING_SEGMENTS = 2


class Pool(NamedTuple):
    """What is kept of some segments: three sums, and a network's embedding.

    `segments` counts them all, and then those whose direction a network cannot be trusted with.
    """

    response: np.ndarray
    weights: np.ndarray
    segments: np.ndarray
    embedding: Embedding

    def over(self, rows: list[int]) -> "Pool":
        """Pools some rows of per-segment values."""
        contiguous = rows[-1] - rows[0] == len(rows) - 1
        chosen = slice(rows[0], rows[-1] + 1) if contiguous else np.array(rows)
        return _combine(lambda ufunc, part: ufunc.reduce(part[chosen]).astype(float), self)

    def merge(self, other: "Pool | None") -> "Pool":
        return _combine(lambda ufunc, *parts: ufunc(*parts), self, other) if other else self


def _combine(apply: Callable[..., np.ndarray], *pools: Pool) -> Pool:
    """Calls `apply(ufunc, *parts)` on each part, with the ufunc that pools it."""
    *sums, embedding_sums = jax.tree.map(
        functools.partial(apply, np.add), *((*pool[:3], pool.embedding.sums) for pool in pools)
    )
    peaks = apply(np.maximum, *(pool.embedding.peaks for pool in pools))
    return Pool._make([*sums, Embedding(peaks, embedding_sums)])


def same_direction(
    heading_deg: float, other_deg: float, response: np.ndarray, *, after_gap: bool = False
) -> bool:
    """Whether a sound with this heading and response could be coming from the other azimuth."""
    if angular_error_deg(heading_deg, other_deg) <= _SAME_DEG:
        return True
    own, other = (response[round(angle) % AZIMUTH_BINS] for angle in (heading_deg, other_deg))
    return bool(other >= (_SAME_SHARE_AFTER_GAP if after_gap else _SAME_SHARE) * own)


@dataclasses.dataclass(eq=False)
class Candidate:
    """An event in the making: its first and last segments, and all that they hold."""

    first: int
    last: int
    heading_deg: float
    pool: Pool | None = None
    open_ended: bool = False
    strong: int = 0
    pull: complex = 0
    unpooled: list[int] = dataclasses.field(default_factory=list)

    def add(
        self, segment: int, row: int, heading_deg: float, strength: float, strong: bool
    ) -> None:
        self.last = segment
        self.strong += strong and segment >= _SETTLING_SEGMENTS
        angle = math.radians(heading_deg)
        self.pull += strength * complex(math.cos(angle), math.sin(angle))
        self.heading_deg = math.degrees(math.atan2(self.pull.imag, self.pull.real))
        self.unpooled.append(row)

    def absorb(self, later: "Candidate") -> None:
        self.pool = self.pool.merge(later.pool) if self.pool else later.pool
        self.unpooled = sorted(self.unpooled + later.unpooled)
        self.strong += later.strong
        self.pull += later.pull


class EventFinder:
    """Follows one recording. Its events do not depend on how the segments are handed over."""

    def __init__(self, max_gap: int) -> None:
        self._max_gap = max_gap
        self._open: list[Candidate] = []
        self.segments = 0

    def feed(
        self, rows: Pool, active: np.ndarray, strong: np.ndarray, heading_deg: np.ndarray
    ) -> list[Candidate]:
        """Takes the next segments, and gives the events that have ended."""
        found = np.flatnonzero(active)
        strengths = rows.response.max(axis=-1)
        columns = (column[found].tolist() for column in (heading_deg, strengths, strong))
        for row, heading, strength, is_strong in zip(found.tolist(), *columns, strict=True):
            segment = self.segments + row
            event = self._event_for(segment, heading, rows.response[row])
            event.add(segment, row, heading, strength, is_strong)
        self.segments += len(active)
        for event in self._open:
            if event.unpooled:
                event.pool, event.unpooled = rows.over(event.unpooled).merge(event.pool), []
        ended = [event for event in self._open if not self._reaches(event, self.segments)]
        self._open = [event for event in self._open if self._reaches(event, self.segments)]
        return _confirmed(ended)

    @property
    def ongoing(self) -> list[Candidate]:
        return _confirmed(self._open)

    def finish(self) -> list[Candidate]:
        """The events that the recording ended too soon to close."""
        return [dataclasses.replace(event, open_ended=True) for event in self.ongoing]

    def _reaches(self, event: Candidate, segment: int) -> bool:
        return segment - event.last - 1 <= self._max_gap

    def _event_for(self, segment: int, heading_deg: float, response: np.ndarray) -> Candidate:
        """The oldest open event in this direction, joined by any that have come round to it."""
        matches = [
            event
            for event in self._open
            if self._reaches(event, segment)
            and same_direction(
                heading_deg,
                event.heading_deg,
                response,
                after_gap=segment - event.last > _PAUSE_SEGMENTS,
            )
        ]
        if not matches:
            self._open.append(Candidate(segment, segment, heading_deg))
            return self._open[-1]
        for other in matches[1:]:
            if angular_error_deg(other.heading_deg, matches[0].heading_deg) <= _SAME_DEG:
                matches[0].absorb(other)
                self._open.remove(other)
        return matches[0]


def _confirmed(events: Iterable[Candidate]) -> list[Candidate]:
    return [event for event in events if event.strong >= _STRONG_SEGMENTS]
