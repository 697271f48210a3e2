"""The streaming scorer: blocks of samples in, frames and events out, in constant memory.

Each block of tape is measured, followed, perhaps measured again, and cut into events. Measuring
depends on nothing else, so blocks take it side by side. Following carries the noise floor and the
belief on, so they take it in turn.
"""

import functools
import operator
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from sloclas_jax import parallel
from sloclas_jax.features import tape
from sloclas_jax.features.bands import Bands
from sloclas_jax.features.steering import Steering
from sloclas_jax.geometry import AZIMUTH_BINS, peak_deg, turn_deg, turned
from sloclas_jax.scoring import measuring
from sloclas_jax.scoring.method import Method
from sloclas_jax.settings import HOP_S, FilterSettings
from sloclas_jax.tracking import activity, bayes, localiser, wiring
from sloclas_jax.tracking.events import Candidate, EventFinder, Pool
from sloclas_jax.tracking.frames import centre_s
from sloclas_jax.tracking.headings import BIN_AZIMUTHS_DEG

_FRONT_EDGE = 0.01
_SPENT = np.zeros(0)


class Update(NamedTuple):
    """News of one recording: its next segments, and the events that have ended.

    `scores` are the active segments' log-likelihoods of each azimuth, if they were asked for.
    `ongoing` are the events that have begun, and not yet ended.
    """

    active: np.ndarray
    scores: np.ndarray | None
    events: list[Candidate]
    ongoing: list[Candidate]
    symptoms: wiring.Symptoms
    ends: bool


def _choose_side(
    line_deg: Any, yaw_deg: Any, response: jax.Array, beliefs: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Scales the less likely side of a turning line by its odds. A tie goes to the front."""
    front = turn_deg(BIN_AZIMUTHS_DEG, line_deg + yaw_deg[:, None]) > 0
    beliefs *= 1 + _FRONT_EDGE * front
    chance = (beliefs * front).sum(axis=-1, keepdims=True) / beliefs.sum(axis=-1, keepdims=True)
    odds = jnp.where(front, chance, 1 - chance) / jnp.maximum(chance, 1 - chance)
    return response * odds, beliefs


class _Found(NamedTuple):
    """`response` is the evidence's, in the world's frame."""

    evidence: activity.Evidence
    response: Any
    heading_deg: Any
    symptoms: wiring.Symptoms


@functools.partial(jax.jit, static_argnums=(0, 1))
def _follow(
    steering: Steering,
    settings: FilterSettings,
    state: tuple[activity.Memory, jax.Array],
    bands: Bands,
    restart: jax.Array,
    whole: jax.Array,
    yaw_deg: jax.Array | None,
) -> tuple[tuple[activity.Memory, jax.Array], _Found]:
    memory, belief = state
    evidence, memory = activity.detect(steering, bands, memory, restart, whole)
    symptoms = wiring.symptoms(steering, bands, evidence)
    evidence = evidence._replace(active=evidence.active & ~symptoms.withheld)
    response = evidence.response if yaw_deg is None else turned(evidence.response, yaw_deg)
    # This filter only steadies the heading within a sound. A new sound owes nothing to the last,
    # unless turning has told front from back, which takes longer than many sounds last.
    ambiguous = yaw_deg is not None and steering.array.line_deg is not None
    beliefs, belief = bayes.bayes_filter(
        localiser.log_likelihoods(steering, response, evidence.weights),
        mask=evidence.active,
        state=belief,
        restart=restart if ambiguous else ~evidence.active,
        settings=settings,
    )
    if ambiguous:
        response, beliefs = _choose_side(steering.array.line_deg, yaw_deg, response, beliefs)
    heading_deg = (
        peak_deg(beliefs) if yaw_deg is not None else steering.array.fold(peak_deg(beliefs))
    )
    return (memory, belief), _Found(evidence, response, heading_deg, symptoms)


class _Passing(NamedTuple):
    """A block on its way through. It keeps its samples only while it may need them again."""

    block: tape.Block
    measured: measuring.Measured
    found: Any = None
    yaw_deg: np.ndarray | None = None


class _Scorer:
    """Takes the blocks of one tape. `follow` and `report` must get them in order."""

    def __init__(self, method: Method, *, scores: bool, skips: bool) -> None:
        self._method, self._scores, self._skips = method, scores, skips
        self._state = activity.initial_memory(method.steering), np.ones(AZIMUTH_BINS, np.float32)
        self._busy, self._segments = True, 0
        self._max_gap = round(method.settings.max_gap_s / HOP_S)
        self._finder = EventFinder(self._max_gap)

    def guess(self, block: tape.Block) -> tuple[tape.Block, bool]:
        """The block, and whether to consult the network at once."""
        return block, self._busy

    def measure(self, guessed: tuple[tape.Block, bool]) -> _Passing:
        (block, consult), method = guessed, self._method
        directions = self._scores and method.uses_network_direction
        measured = measuring.measure(method, block.samples, directions=directions, consult=consult)
        return _Passing(block._replace(samples=_SPENT) if consult else block, measured)

    def _yaw_deg(self, block: tape.Block) -> np.ndarray | None:
        if self._method.yaw is None:
            return None
        segments = np.zeros(len(block.first))
        for rows, ends in block.spans:
            count = len(segments[rows])
            segments[rows] = self._segments + np.arange(count)
            self._segments = 0 if ends else self._segments + count
        yaw_deg = self._method.yaw(centre_s(segments)).astype(np.float32)
        # Between bins, a line's twin peaks would round differently, and one would seem to win.
        return yaw_deg if self._method.steering.array.line_deg is None else yaw_deg.round()

    def follow(self, passing: _Passing) -> _Passing:
        method, (block, measured, *_) = self._method, passing
        yaw_deg = self._yaw_deg(block)
        self._state, found = _follow(
            method.steering,
            method.filter,
            self._state,
            measured.bands,
            block.first,
            block.whole,
            yaw_deg,
        )
        found = jax.tree.map(np.asarray, found)
        self._busy = not self._skips or measuring.is_busy(found.evidence.active)
        return _Passing(block, measured, found, yaw_deg)

    def catch_up(self, passing: _Passing) -> _Passing:
        """Consults the network on the active segments, if `measure` did not."""
        block, measured, found, yaw_deg = passing
        if block.samples is not _SPENT:
            active = found.evidence.active
            measured = measuring.catch_up(self._method, block.samples, measured, active)
        return _Passing(block._replace(samples=_SPENT), measured, found, yaw_deg)

    def report(self, passing: _Passing) -> list[Update]:
        method, (block, measured, found, yaw_deg) = self._method, passing
        embedding, network = jax.tree.map(np.asarray, measured[1:])
        evidence, whole_array, scores = found.evidence, ~found.symptoms.deaf.any(axis=-1), None
        if self._scores:
            scores = method.for_tracking(
                method.combine(evidence.response, evidence.weights, network, whole_array)
            )
            scores = scores if yaw_deg is None else turned(scores, yaw_deg)
        # A network pools in the head's frame, so it cannot place a sound that the head turned in.
        counts = np.stack(
            [np.ones(len(whole_array)), ~whole_array | (yaw_deg is not None)], axis=-1
        )
        columns = Pool(found.response, evidence.weights, counts, embedding), found.symptoms, scores
        updates = []
        for rows, ends in block.spans:
            pool, symptoms, own_scores = jax.tree.map(operator.itemgetter(rows), columns)
            active = evidence.active[rows]
            events = self._finder.feed(pool, active, evidence.strong[rows], found.heading_deg[rows])
            if ends:
                events += self._finder.finish()
                self._finder = EventFinder(self._max_gap)
            updates.append(Update(active, own_scores, events, self._finder.ongoing, symptoms, ends))
        return updates


def stream(
    method: Method,
    recordings: Iterable[Iterable[np.ndarray]],
    *,
    scores: bool = False,
    live: bool = False,
) -> Iterator[list[Update]]:
    """Scores recordings, each given as pieces of the method's channels at the method's rate.

    Each block gives an update for each recording in it, in order. With `live`, a block is one
    segment, and nothing is read ahead.
    """
    steering = method.steering
    scorer = _Scorer(method, scores=scores, skips=bool(method.run) and not live)
    blocks = tape.cut_blocks(
        recordings, steering.settings, len(steering.array), uniform=True, size=1 if live else None
    )
    spread: Any = functools.partial(parallel.ordered_map, threads=tape.thread_count())
    if live:
        spread = map
    guessed = map(scorer.guess, blocks if live else parallel.prefetch(blocks))
    followed = map(scorer.follow, spread(scorer.measure, guessed))
    return map(scorer.report, spread(scorer.catch_up, followed))
