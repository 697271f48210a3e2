"""What scores a recording: an array's geometry, and perhaps a trained run."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from sloclas_jax import runs
from sloclas_jax.audio.channels import ChannelRule
from sloclas_jax.corpus.clips import digest_of, digest_of_samples
from sloclas_jax.corpus.ingest import Intake
from sloclas_jax.errors import InputError
from sloclas_jax.features.steering import Steering
from sloclas_jax.geometry import MicArray, load_array
from sloclas_jax.models.slcnet import Outputs, SLCnet
from sloclas_jax.settings import DEFAULT_WORKDIR, FilterSettings, ScoreSettings
from sloclas_jax.tracking import headings, localiser
from sloclas_jax.tracking.events import Pool

_HEAD_BATCH = 32
# A file must reach this share of the top of the run's band for its classes to mean anything.
_ENOUGH_BAND = 0.85


class Verdict(NamedTuple):
    azimuth_deg: float
    azimuth_confidence: float
    class_name: str | None
    class_probability: float | None


@functools.partial(jax.jit, static_argnums=0)
def _heads(model: SLCnet, variables: Any, pooled: jax.Array) -> Outputs:
    direction, classes = model.bind(variables).heads(pooled)
    temperature = variables["temperature"]
    return Outputs(direction / temperature["direction"], classes / temperature["classes"])


@dataclasses.dataclass(frozen=True)
class Method:
    """`array` is the one that the user knows; `steering` may go by the run's fitted one."""

    settings: ScoreSettings
    filter: FilterSettings
    run: runs.Run | None
    array: MicArray | None
    steering: Steering

    def at_rate(self, sample_rate: int) -> "Method":
        """The method for audio at some rate. Without a run, most rates need no resampling."""
        if self.run:
            return self
        return dataclasses.replace(
            self, steering=localiser.steering_for(self.steering.array, sample_rate)
        )

    @property
    def intake(self) -> Intake:
        layout = self.run.layout if self.run else None
        rule = ChannelRule(self.settings.channels, self.array, len(self.steering.array), layout)
        return Intake(rule, self.steering.settings.sample_rate)

    @functools.cached_property
    def variables(self) -> Any:
        return self.run and jax.device_put(self.run.variables)

    @property
    def uses_network_direction(self) -> bool:
        return bool(self.run and self.run.gives_direction)

    @property
    def name(self) -> str:
        return self.run.settings.model if self.run else localiser.NAME

    @property
    def frame(self) -> str:
        if self.run and (self.run.gives_direction or self.run.fitted_array) and not self._folded:
            return self.run.frame
        return localiser.frame_of(self.steering.array)

    @property
    def _folded(self) -> bool:
        return self.steering.array.line_deg is not None and not self.uses_network_direction

    def identity(self) -> dict[str, Any]:
        """All that results depend on, and nothing of where its files happen to lie."""
        run, weights = self.run, None
        if run:
            leaves = map(digest_of_samples, jax.tree.leaves(run.variables))
            weights = digest_of(list(leaves), run.classes, run.features, run.trained_on.band_hz)
        return {
            "weights": weights,
            "array": [list(position) for position in self.steering.array.positions_m],
            "channels": self.settings.channels and list(self.settings.channels),
            "max_gap_s": self.settings.max_gap_s,
            **dataclasses.asdict(self.filter),
        }

    def lacking_band(self, top_hz: float) -> str | None:
        """Why audio that stops at some frequency gets no class; None if it does get one."""
        band_hz = self.run.trained_on.band_hz if self.run and self.run.gives_class else None
        if band_hz is None or top_hz >= _ENOUGH_BAND * band_hz[1]:
            return None
        return (
            f"no class: the audio stops at {top_hz / 1000:g} kHz, but the run's classes depend on"
            f" the band up to {band_hz[1] / 1000:g} kHz"
        )

    def fold(self, azimuth_deg: Any) -> Any:
        return self.steering.array.fold(azimuth_deg) if self._folded else azimuth_deg

    def combine(self, response: np.ndarray, weights: np.ndarray, network: Any) -> np.ndarray:
        """Log-likelihoods of each azimuth, from the steered response and the network's scores.

        The network is the finer where it is at home, and the response holds in noise that it
        never met. They are added only if the response is known to be in the labels' frame.
        """
        steered = localiser.log_likelihoods(self.steering, response, weights)
        if not (self.run and self.uses_network_direction):
            return steered
        return network + steered if self.run.fitted_array else network

    def judge(self, pools: Sequence[Pool]) -> list[Verdict]:
        """The direction and class of each event."""
        return [
            verdict
            for start in range(0, len(pools), _HEAD_BATCH)
            for verdict in self._judge(pools[start : start + _HEAD_BATCH])
        ]

    def _judge(self, pools: Sequence[Pool]) -> list[Verdict]:
        response, weights, embedding = map(np.array, zip(*pools, strict=True))
        network = None
        names: list[Any] = [None] * len(pools)
        chances: list[Any] = [None] * len(pools)
        if self.run:
            padded = np.zeros((_HEAD_BATCH, embedding.shape[1]), np.float32)
            padded[: len(pools)] = embedding
            outputs = _heads(self.run.model, self.variables, padded)
            network, logits = (np.asarray(output)[: len(pools)] for output in outputs)
            if self.run.gives_class:
                names = [self.run.classes[index] for index in logits.argmax(axis=-1)]
                chances = headings.softmax(logits).max(axis=-1).tolist()
        scores = self.combine(response, weights, network)
        azimuth_deg = self.fold(headings.peak_deg(scores))
        close = headings.near(self.fold(headings.BIN_AZIMUTHS_DEG), azimuth_deg)
        sure = localiser.confidence(localiser.cues(self.steering, response, weights, scores, close))
        return list(map(Verdict, azimuth_deg.tolist(), sure.tolist(), names, chances))


def load_method(
    settings: ScoreSettings, filter: FilterSettings, run: runs.Run | None = None
) -> Method:
    """The method that the settings name, with `run` in place of their run folder if it is given."""
    array = load_array(settings.array) if settings.array else None
    if array and not (run or settings.workdir):
        return Method(settings, filter, None, array, localiser.steering_for(array, 48_000))
    run = run or runs.load_run(settings.workdir or DEFAULT_WORKDIR)
    features = run.audio_features()
    run.check_array(array, where=settings.array)
    array = array or run.array
    steered = run.fitted_array or array
    if steered is None:
        raise InputError(
            "finding events needs the array's geometry, which the run's training clips did not"
            " reveal; give --array"
        )
    return Method(settings, filter, run, array, Steering(steered, features))
