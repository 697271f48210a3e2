"""From what was pooled over an event to its direction and class."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from sloclas_jax.geometry import AZIMUTH_BINS, peak_deg
from sloclas_jax.models.base import Embedding, Model
from sloclas_jax.models.confidence import UNKNOWN, Logits, calibrated
from sloclas_jax.scoring.method import Method
from sloclas_jax.tracking import headings, localiser
from sloclas_jax.tracking.events import Candidate, Pool

_DOUBTFUL_SHARE = 0.2


class Opinion(NamedTuple):
    """Sums over an event's segments, so that the parts of one event add up.

    The last three are a network's `Logits` for the event, times the number of segments.
    """

    response: np.ndarray
    weights: np.ndarray
    segments: np.ndarray
    direction: np.ndarray
    classes: np.ndarray
    strangeness: np.ndarray

    def merge(self, other: "Opinion") -> "Opinion":
        return Opinion(*map(np.add, self, other))


class Verdict(NamedTuple):
    azimuth_deg: float
    azimuth_confidence: float
    class_name: str | None
    class_probability: float | None


@functools.partial(jax.jit, static_argnums=0)
def _heads(model: Model, variables: Any, pooled: Embedding) -> Logits:
    return calibrated(model.bind(variables).heads(pooled), variables["calibration"])


def _consult(method: Method, pools: Sequence[Pool], batch: int) -> list[Any]:
    """The network's logits for at most `batch` pools. One shape always gives the same bits."""
    if not method.run:
        return [(np.zeros(AZIMUTH_BINS), np.zeros(0), np.zeros(1))] * len(pools)

    def stack(*rows: np.ndarray) -> np.ndarray:
        return np.array([*rows, *rows[:1] * (batch - len(rows))], np.float32)

    pooled = jax.tree.map(stack, *(pool.embedding for pool in pools))
    direction, classes, strangeness = jax.device_get(
        _heads(method.run.model, method.variables, pooled)
    )
    return list(zip(direction, classes, strangeness[:, None], strict=True))[: len(pools)]


def consider(method: Method, events: Sequence[Candidate], *, batch: int = 16) -> list[Opinion]:
    pools = [event.pool for event in events if event.pool]
    logits = (
        each
        for start in range(0, len(pools), batch)
        for each in _consult(method, pools[start : start + batch], batch)
    )
    return [
        Opinion(*pool[:3], *(pool.segments[0] * part for part in own))
        for pool, own in zip(pools, logits, strict=True)
    ]


def judge(method: Method, opinions: Sequence[Opinion]) -> list[Verdict]:
    if not opinions:
        return []
    response, weights, segments, *sums = map(np.array, zip(*opinions, strict=True))
    direction, classes, strangeness = (part / segments[:, :1] for part in sums)
    trusted = segments[:, 1] <= _DOUBTFUL_SHARE * segments[:, 0]
    scores = method.combine(response, weights, direction, trusted)
    azimuth_deg = method.fold(peak_deg(scores))
    close = headings.near(method.fold(headings.BIN_AZIMUTHS_DEG), azimuth_deg)
    sure = localiser.confidence(localiser.cues(method.steering, response, weights, scores, close))
    if method.uses_network_direction and not method.run_is_steered:
        sure *= trusted
    named = (_name(method, *each) for each in zip(classes, strangeness[:, 0], strict=True))
    return list(map(Verdict, azimuth_deg.tolist(), sure.tolist(), *zip(*named, strict=True)))


def _name(method: Method, logits: np.ndarray, strangeness: float) -> tuple[Any, Any]:
    if not (method.run and method.run.gives_class):
        return None, None
    if strangeness > 0:
        return UNKNOWN, float(headings.sigmoid(strangeness))
    return method.run.classes[logits.argmax()], float(headings.softmax(logits).max())
