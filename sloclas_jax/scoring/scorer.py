"""The streaming scorer: blocks of samples in, frames and events out, in constant memory.

Each block of tape goes through two compiled steps. `_measure` depends on nothing else, so blocks
take it side by side. `_follow` carries the noise floor and the belief on, so they take it in turn.
"""

import functools
import itertools
import operator
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from sloclas_jax import parallel
from sloclas_jax.features import tape
from sloclas_jax.features.bands import Bands
from sloclas_jax.features.framing import map_chunks, segment_spectra
from sloclas_jax.features.steering import Steering
from sloclas_jax.geometry import AZIMUTH_BINS, peak_deg, turn_deg, turned
from sloclas_jax.models.base import Embedding, Model
from sloclas_jax.scoring.method import Method
from sloclas_jax.settings import HOP_S, FeatureSettings, FilterSettings
from sloclas_jax.tracking import activity, bayes, localiser, wiring
from sloclas_jax.tracking.events import Candidate, EventFinder, Pool
from sloclas_jax.tracking.frames import centre_s
from sloclas_jax.tracking.headings import BIN_AZIMUTHS_DEG

_FRONT_EDGE = 0.01


class Update(NamedTuple):
    """News of one recording: its next segments, and the events that have ended.

    `scores` are the segments' log-likelihoods of each azimuth, if they were asked for.
    `ongoing` are the events that have begun, and not yet ended.
    """

    active: np.ndarray
    scores: np.ndarray | None
    events: list[Candidate]
    ongoing: list[Candidate]
    symptoms: wiring.Symptoms
    ends: bool


class _Measured(NamedTuple):
    bands: Bands
    embedding: Embedding
    direction: jax.Array | None


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _measure(
    steering: Steering, model: Model | None, directions: bool, variables: Any, samples: jax.Array
) -> _Measured:
    def kernel(chunk: jax.Array, settings: FeatureSettings) -> tuple[Bands, Any]:
        if model is None:
            return steering.measure(segment_spectra(chunk, settings)), None
        return model.measure(chunk, steering)

    bands, features = map_chunks(kernel, samples, steering.settings)
    if model is None:
        return _Measured(bands, Embedding(bands.power[:, :0], ()), None)
    network = model.bind(variables)
    embedding = network.embed(features)
    direction = network.heads(embedding).direction / variables["calibration"]["direction"]
    return _Measured(bands, embedding, direction if directions else None)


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


def _measure_block(
    method: Method, directions: bool, block: tape.Block
) -> tuple[_Measured, tape.Block]:
    model = method.run.model if method.run else None
    measured = _measure(method.steering, model, directions, method.variables, block.samples)
    # Dropping the samples frees them while the block waits its turn.
    return jax.block_until_ready(measured), block._replace(samples=block.samples[:0].copy())


def empty_pool(method: Method) -> Pool:
    """The pool of one silent segment."""
    steering, model = method.steering, method.run.model if method.run else None
    samples = np.zeros((steering.settings.length, len(steering.array)), np.float32)
    directions = method.uses_network_direction
    embedding = jax.device_get(
        _measure(steering, model, directions, method.variables, samples).embedding
    )
    response, weights, counts = (np.zeros((1, n)) for n in (AZIMUTH_BINS, steering.grid.bands, 2))
    return Pool(response, weights, counts, embedding).over([0])


class _Follower:
    """Takes the measured blocks of one tape, in order."""

    def __init__(self, method: Method, *, scores: bool) -> None:
        self._method, self._scores = method, scores
        self._state = activity.initial_memory(method.steering), np.ones(AZIMUTH_BINS, np.float32)
        self._max_gap = round(method.settings.max_gap_s / HOP_S)
        self._finder = EventFinder(self._max_gap)

    def _yaw_deg(self, block: tape.Block) -> np.ndarray | None:
        if self._method.yaw is None:
            return None
        segments = np.zeros(len(block.first))
        for number, (rows, _) in enumerate(block.spans):
            done = 0 if number else self._finder.segments
            segments[rows] = done + np.arange(len(segments[rows]))
        yaw_deg = self._method.yaw(centre_s(segments)).astype(np.float32)
        # Between bins, a line's twin peaks would round differently, and one would seem to win.
        return yaw_deg if self._method.steering.array.line_deg is None else yaw_deg.round()

    def advance(self, measured: _Measured, block: tape.Block) -> list[Update]:
        method, yaw_deg = self._method, self._yaw_deg(block)
        self._state, found = _follow(
            method.steering,
            method.filter,
            self._state,
            measured.bands,
            block.first,
            block.whole,
            yaw_deg,
        )
        found, embedding, network = jax.tree.map(np.asarray, (found, *measured[1:]))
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
    steering, follower = method.steering, _Follower(method, scores=scores)
    measure = functools.partial(_measure_block, method, scores and method.uses_network_direction)
    blocks = tape.cut_blocks(
        recordings, steering.settings, len(steering.array), uniform=True, size=1 if live else None
    )
    if live:
        measured: Iterator[tuple[_Measured, tape.Block]] = map(measure, blocks)
    else:
        measured = parallel.ordered_map(
            measure, parallel.prefetch(blocks), threads=tape.thread_count()
        )
    return itertools.starmap(follower.advance, measured)
