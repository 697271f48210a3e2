"""What scores a recording: an array's geometry, and perhaps a trained run."""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

from sloclas_jax import runs
from sloclas_jax.audio.channels import ChannelRule
from sloclas_jax.corpus.clips import digest_of, digest_of_samples
from sloclas_jax.corpus.ingest import Intake
from sloclas_jax.corpus.tracks import Yaw, read_yaw
from sloclas_jax.errors import InputError
from sloclas_jax.features.steering import Steering
from sloclas_jax.geometry import MicArray, angular_error_deg, load_array, mirrored
from sloclas_jax.settings import DEFAULT_WORKDIR, FilterSettings, ScoreSettings
from sloclas_jax.tracking import localiser
from sloclas_jax.tracking.headings import BIN_AZIMUTHS_DEG

# For its classes to mean anything, a file must reach this share of the top of the run's band;
# or, for a robust model, this frequency.
_ENOUGH_BAND, _ENOUGH_HZ = 0.85, 6800.0
# A network has heard the same sound as the steering if, this near its answer, the steered response
# has this share of its peak.
_NEAR_DEG, _SAME_SOUND_SHARE = 15.0, 0.75
# The log-odds by which a segment favours a network's choice of front or back, or else the front.
_OWN_SIDE = 0.02


@dataclasses.dataclass(frozen=True)
class Method:
    """`array` is the one that the user knows; `steering` may go by the run's fitted one.

    `yaw` gives the head's turn at some times, and then the answers are in the world's frame.
    """

    settings: ScoreSettings
    filter: FilterSettings
    run: runs.Run | None
    array: MicArray | None
    steering: Steering
    yaw: Callable[[np.ndarray], np.ndarray] | None = None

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
    def run_is_steered(self) -> bool:
        """Whether the steering is known to be in the frame of the run's labels."""
        return bool(self.run and self.run.heard_array)

    @property
    def name(self) -> str:
        return self.run.settings.model if self.run else localiser.NAME

    @property
    def frame(self) -> str:
        array, labelled = self.steering.array, self.uses_network_direction or self.run_is_steered
        own = localiser.frame_of(
            array, self.run.frame if self.run and labelled else None, folded=self._folded
        )
        return f"the world's, which at a yaw of 0 is {own}" if self.yaw else own

    @property
    def _knows_front(self) -> bool:
        return bool(self.run and self.run.gives_direction and self.run.hearing != "sides")

    @property
    def _folded(self) -> bool:
        return self.steering.array.line_deg is not None and not (self._knows_front or self.yaw)

    def identity(self) -> dict[str, Any]:
        """All that results depend on, and nothing of where its files happen to lie."""
        run, weights = self.run, None
        if run:
            leaves = map(digest_of_samples, jax.tree.leaves(run.variables))
            weights = digest_of(list(leaves), run.classes, run.features, run.trained_on.band_hz)
        return {
            "weights": weights,
            "array": [list(position) for position in self.steering.array.positions_m],
            "head": (self.steering.array.measured and self.steering.array.measured.digest)
            or self.steering.array.is_head,
            "yaw": digest_of_samples(self.yaw.points) if isinstance(self.yaw, Yaw) else None,
            "swapped": bool(self.array and self.array.swapped),
            "channels": self.settings.channels and list(self.settings.channels),
            "max_gap_s": self.settings.max_gap_s,
            **dataclasses.asdict(self.filter),
        }

    def lacking_band(self, top_hz: float) -> str | None:
        """Why audio that stops at some frequency gets no class; None if it does get one."""
        if not (self.run and self.run.gives_class and (band_hz := self.run.trained_on.band_hz)):
            return None
        if top_hz >= _ENOUGH_BAND * band_hz[1] or (self.run.model.robust and top_hz >= _ENOUGH_HZ):
            return None
        return (
            f"no class: the audio stops at {top_hz / 1000:g} kHz, but the run's classes depend on"
            f" the band up to {band_hz[1] / 1000:g} kHz"
        )

    def fold(self, azimuth_deg: Any) -> Any:
        return self.steering.array.fold(azimuth_deg) if self._folded else azimuth_deg

    def combine(
        self, response: np.ndarray, weights: np.ndarray, network: Any, trusted: Any
    ) -> np.ndarray:
        """Log-likelihoods of each azimuth, from the steered response and the network's logits.

        The two are mixed only if the response is known to be in the labels' frame. It holds in
        noise that SLCnet never met, so those are added. A robust network is the finer anywhere,
        but knows no noise floor, and so may answer for a steady source behind the event.
        """
        steered = localiser.log_likelihoods(self.steering, response, weights)
        if not (self.run and self.uses_network_direction):
            return steered
        network = network - network.max(axis=-1, keepdims=True)
        if not self.run_is_steered:
            return network
        if not self.run.model.robust:
            return np.where(trusted[:, None], network + steered, steered)
        around = angular_error_deg(BIN_AZIMUTHS_DEG, network.argmax(axis=-1)[:, None])
        best = np.where(around <= _NEAR_DEG, response, -np.inf).max(axis=-1)
        agreed = trusted & (best >= _SAME_SOUND_SHARE * response.max(axis=-1))
        return np.where(agreed[:, None], network, steered)

    def for_tracking(self, scores: np.ndarray) -> np.ndarray:
        """On a head, the cues that tell front from back are too personal to rule either out."""
        scores = localiser.sharpened(scores)
        if not self.steering.array.is_head:
            return scores
        if self._knows_front:
            return np.maximum(scores, mirrored(scores) - _OWN_SIDE)
        return scores - _OWN_SIDE * (angular_error_deg(BIN_AZIMUTHS_DEG, 0) > 90) * bool(self.yaw)


def load_method(
    settings: ScoreSettings, filter: FilterSettings, run: runs.Run | None = None
) -> Method:
    """The method that the settings name, with `run` in place of their run folder if it is given."""
    array = load_array(settings.array) if settings.array else None
    yaw = read_yaw(Path(settings.yaw)) if settings.yaw else None
    if array and not (run or settings.workdir):
        return Method(settings, filter, None, array, localiser.steering_for(array, 48_000), yaw)
    run = run or runs.load_run(settings.workdir or DEFAULT_WORKDIR)
    features = run.audio_features()
    run.check_array(array, where=settings.array)
    array = array or run.array
    steered = run.heard_array or array
    if steered and steered.is_head and array and array.measured:
        steered = array
    if steered is None:
        raise InputError(
            "finding events needs the array's geometry, which the run's training clips did not"
            " reveal; give --array"
        )
    return Method(settings, filter, run, array, run.model.steering(steered, features), yaw)
