"""The streaming scorer and the causal filter, one hop at a time."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from sloclas_jax.geometry import AZIMUTH_BINS, peak_deg
from sloclas_jax.scoring import judging, measuring, scorer
from sloclas_jax.scoring.method import Method
from sloclas_jax.scoring.recordings import Event, event_of
from sloclas_jax.tracking import bayes, headings, wiring
from sloclas_jax.tracking.events import Candidate
from sloclas_jax.tracking.frames import centre_s


class Moment(NamedTuple):
    """One segment. The first four are as in `frames.csv`; `ongoing` is the event under way."""

    time_s: float
    active: bool
    azimuth_deg: float
    tracked_azimuth_deg: float
    belief: np.ndarray
    ongoing: Event | None
    ended: list[Event]
    symptoms: wiring.Symptoms


def follow(method: Method, pieces: Iterable[np.ndarray]) -> Iterator[Moment]:
    """A moment as soon as each segment's last sample is in."""

    def judged(candidates: list[Candidate]) -> list[Event]:
        verdicts = judging.judge(method, judging.consider(method, candidates, batch=1))
        return list(map(event_of, candidates, verdicts))

    belief, segment = np.full(AZIMUTH_BINS, 1 / AZIMUTH_BINS, np.float32), 0
    for updates in scorer.stream(method, [pieces], scores=True, live=True):
        for update in updates:
            if update.scores is None or not len(update.active):
                continue
            active, scores = bool(update.active[0]), update.scores.astype(np.float32)
            filtered = bayes.bayes_filter(
                scores, mask=update.active, state=belief, settings=method.filter
            )
            belief = np.asarray(filtered.state)
            found_deg = method.fold(np.array([peak_deg(scores[0]), headings.mode_deg(belief)]))
            raw_deg, tracked_deg = np.where(active, found_deg, np.nan).tolist()
            ongoing = judged([each for each in update.ongoing if each.last == segment])
            ended = judged(update.events)
            yield Moment(
                centre_s(segment),
                active,
                raw_deg,
                tracked_deg,
                belief,
                next(iter(ongoing), None),
                ended,
                update.symptoms,
            )
            segment += 1


def warm_up(method: Method) -> None:
    """Compiles all that `follow` needs, so that no hop waits for it."""
    settings = method.steering.settings
    silence = np.zeros((settings.length, len(method.steering.array)), np.float32)
    list(follow(method, [silence]))
    judging.consider(method, [Candidate(0, 0, 0, measuring.empty_pool(method))], batch=1)
