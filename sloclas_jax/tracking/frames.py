"""Each segment's azimuth: alone, tracked from the past, and smoothed with the near future."""

from typing import Any, NamedTuple

import numpy as np

from sloclas_jax.geometry import AZIMUTH_BINS, peak_deg
from sloclas_jax.settings import HOP_S, FilterSettings
from sloclas_jax.tracking import bayes, headings

# Windows count from the recording's start, so the answer does not depend on how it arrives.
_WINDOW, _LOOKAHEAD, _SHORT = 192, 64, 32


class Frames(NamedTuple):
    """Columns with a row a segment. An azimuth is NaN where nothing is active."""

    time_s: np.ndarray
    active: np.ndarray
    azimuth_deg: np.ndarray
    tracked_azimuth_deg: np.ndarray
    smoothed_azimuth_deg: np.ndarray


def centre_s(segment: Any) -> Any:
    """A segment starts 40 ms before its place on the grid, and lasts 170 ms."""
    return segment * HOP_S + 0.045


class FrameTracker:
    """Follows one recording in constant memory. The smoother sees at least 5 s ahead."""

    def __init__(self, settings: FilterSettings) -> None:
        self._settings = settings
        self._scores = np.zeros((0, AZIMUTH_BINS), np.float32)
        self._active = np.zeros(0, bool)
        self._state = np.full(AZIMUTH_BINS, 1 / AZIMUTH_BINS, np.float32)
        self._done = 0

    def feed(self, scores: np.ndarray, active: np.ndarray, *, ends: bool) -> list[Frames]:
        """Takes the next log-likelihoods, and gives the frames that are now settled."""
        self._scores = np.concatenate([self._scores, scores], dtype=np.float32)
        self._active = np.concatenate([self._active, active])
        settled = []
        while len(self._active) >= (1 if ends else _WINDOW + _LOOKAHEAD):
            settled.append(self._settle(min(len(self._active), _WINDOW)))
        return settled

    def _settle(self, count: int) -> Frames:
        size = _SHORT if len(self._active) <= _SHORT else _WINDOW + _LOOKAHEAD
        missing = max(size - len(self._active), 0)
        scores = np.pad(self._scores[:size], ((0, missing), (0, 0)))
        mask = np.pad(self._active[:size], (0, missing))
        tracked, smoothed = (
            np.asarray(
                method(scores, mask=mask, state=self._state, settings=self._settings).beliefs
            )
            for method in (bayes.bayes_filter, bayes.bayes_smoother)
        )
        active = mask[:count]
        found_deg = peak_deg(scores), *map(headings.mode_deg, (tracked, smoothed))
        azimuths_deg = (np.where(active, values[:count], np.nan) for values in found_deg)
        frames = Frames(centre_s(self._done + np.arange(count)), active, *azimuths_deg)
        self._scores, self._active = self._scores[count:], self._active[count:]
        self._state, self._done = tracked[count - 1], self._done + count
        return frames
