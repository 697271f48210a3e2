"""The streaming scorer: blocks of samples in, frames and events out, in constant memory.

Each block of tape goes through two compiled steps. `_measure` depends on nothing else, so blocks
take it side by side. `_follow` carries the noise floor and the belief on, so they take it in turn.
"""

import functools
import operator
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from sloclas_jax import parallel
from sloclas_jax.features import tape
from sloclas_jax.features.bands import Bands
from sloclas_jax.features.framing import map_chunks, segment_spectra
from sloclas_jax.features.steering import Steering
from sloclas_jax.geometry import AZIMUTH_BINS, peak_deg
from sloclas_jax.models.base import Embedding, Model
from sloclas_jax.scoring.method import Method
from sloclas_jax.settings import HOP_S, FeatureSettings, FilterSettings
from sloclas_jax.tracking import activity, bayes, localiser, wiring
from sloclas_jax.tracking.events import Candidate, EventFinder, Pool


class Update(NamedTuple):
    """News of one recording: its next segments, and the events that have ended.

    `scores` are the segments' log-likelihoods of each azimuth, if they were asked for.
    `symptoms` counts the segments that showed each fault of wiring.
    """

    active: np.ndarray
    scores: np.ndarray | None
    events: list[Candidate]
    symptoms: np.ndarray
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


@functools.partial(jax.jit, static_argnums=(0, 1))
def _follow(
    steering: Steering,
    settings: FilterSettings,
    state: tuple[activity.Memory, jax.Array],
    bands: Bands,
    restart: jax.Array,
    whole: jax.Array,
) -> tuple[tuple[activity.Memory, jax.Array], activity.Evidence, jax.Array, jax.Array]:
    memory, belief = state
    evidence, memory = activity.detect(steering, bands, memory, restart, whole)
    scores = localiser.log_likelihoods(steering, evidence.response, evidence.weights)
    # This filter only steadies the heading within a sound. A new sound owes nothing to the last.
    beliefs, belief = bayes.bayes_filter(
        scores,
        mask=evidence.active,
        state=belief,
        restart=~evidence.active,
        settings=settings,
    )
    heading_deg = steering.array.fold(peak_deg(beliefs))
    return (memory, belief), evidence, heading_deg, wiring.symptoms(steering, bands, evidence)


def stream(
    method: Method, recordings: Iterable[Iterable[np.ndarray]], *, scores: bool = False
) -> Iterator[list[Update]]:
    """Scores recordings, each given as pieces of the method's channels at the method's rate.

    Each block gives an update for each recording in it, in order.
    """
    steering, run = method.steering, method.run
    model, variables = (run.model, method.variables) if run else (None, None)
    directions = scores and method.uses_network_direction

    def measure(block: tape.Block) -> tuple[_Measured, tape.Block]:
        measured = _measure(steering, model, directions, variables, block.samples)
        # Dropping the samples frees them while the block waits its turn.
        return jax.block_until_ready(measured), block._replace(samples=block.samples[:0].copy())

    blocks = parallel.prefetch(
        tape.cut_blocks(recordings, steering.settings, len(steering.array), uniform=True)
    )
    state = activity.initial_memory(steering), np.ones(AZIMUTH_BINS, np.float32)
    max_gap = round(method.settings.max_gap_s / HOP_S)
    finder = EventFinder(max_gap)
    for measured, block in parallel.ordered_map(measure, blocks, threads=tape.thread_count()):
        state, *found = _follow(
            steering, method.filter, state, measured.bands, block.first, block.whole
        )
        (evidence, heading_deg, symptoms), embedding = jax.tree.map(
            np.asarray, (found, measured.embedding)
        )
        all_scores = None
        if scores:
            network = np.asarray(measured.direction) if directions else None
            all_scores = localiser.sharpened(
                method.combine(evidence.response, evidence.weights, network)
            )
        updates = []
        whole = Pool(evidence.response, evidence.weights, np.ones((len(block.first), 1)), embedding)
        for rows, ends in block.spans:
            pool = jax.tree.map(operator.itemgetter(rows), whole)
            active = evidence.active[rows]
            events = finder.feed(pool, active, evidence.strong[rows], heading_deg[rows])
            if ends:
                events, finder = events + finder.finish(), EventFinder(max_gap)
            own_scores = None if all_scores is None else all_scores[rows]
            updates.append(Update(active, own_scores, events, symptoms[rows].sum(axis=0), ends))
        yield updates
