"""Where a take's clips start and end, going by its energy."""

import math
from typing import NamedTuple

import numpy as np
import scipy.ndimage

from sloclas_jax.audio.samples import Audio, as_float

STEP_S = 0.01
_FLOOR_QUANTILE = 0.05
# A sound rises this far above the floor, and lasts while it is that far.
_SOUND_DB, _LASTING_DB = 10.0, 5.0
_LONGEST_TAIL_S, _LONGEST_PAUSE_S, _SHORTEST_S = 0.25, 0.3, 0.05


class Cut(NamedTuple):
    start_s: float
    end_s: float


class Energy:
    """A take's level in each step, in decibels above its floor."""

    def __init__(self, audio: Audio) -> None:
        size = round(STEP_S * audio.sample_rate)
        self.step_s, count = size / audio.sample_rate, len(audio.samples) // size
        steps = as_float(audio.samples[: count * size]).reshape(
            count, size * audio.samples.shape[1]
        )
        power = np.einsum("ij,ij->i", steps, steps) / steps.shape[1]
        # Digital silence is no floor, unless there is nothing else between the sounds.
        heard = power[power > 0]
        floor = np.quantile(heard, _FLOOR_QUANTILE) if len(heard) > 0.8 * count > 0 else 0
        floor = max(floor, 1e-6 * power.max(initial=0), 1e-20)
        self.level_db = 10 * np.log10(np.maximum(power, floor) / floor)

    def refine(self, cut: Cut, limit_s: float) -> Cut:
        """An aligned start stays. The end moves to where the sound and its echo meet the floor."""
        last_s = min(cut.end_s + _LONGEST_TAIL_S, limit_s)
        first, last = (int(s / self.step_s) for s in (cut.start_s, last_s))
        lasting = np.flatnonzero(self.level_db[first:last] > _LASTING_DB)
        if not len(lasting):
            return cut
        end_s = (first + lasting[-1] + 1) * self.step_s
        return cut._replace(end_s=max(end_s, min(cut.start_s + _SHORTEST_S, cut.end_s)))

    def sounds(self, longest_s: float) -> list[Cut]:
        """Each stretch that stands out. A long one is cut into equal parts."""
        pause = round(_LONGEST_PAUSE_S / self.step_s)
        lasting = np.pad(self.level_db > _LASTING_DB, pause)
        joined = scipy.ndimage.binary_closing(lasting, np.ones(pause))[pause:-pause]
        cuts: list[Cut] = []
        for (run,) in (
            scipy.ndimage.find_objects(scipy.ndimage.label(joined)[0]) if len(joined) else []
        ):
            if self.level_db[run].max() > _SOUND_DB:
                start_s, end_s = max(run.start - 1, 0) * self.step_s, run.stop * self.step_s
                end_s = min(max(end_s, start_s + _SHORTEST_S), len(joined) * self.step_s)
                edges = np.linspace(start_s, end_s, math.ceil((end_s - start_s) / longest_s) + 1)
                cuts += map(Cut, edges[:-1].tolist(), edges[1:].tolist())
        return [cut for cut in cuts if self._peak_db(cut) > _LASTING_DB]

    def _peak_db(self, cut: Cut) -> float:
        return self.level_db[
            int(cut.start_s / self.step_s) : math.ceil(cut.end_s / self.step_s)
        ].max(initial=0)
