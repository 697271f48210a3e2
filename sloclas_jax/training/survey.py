"""A first look at some training clips: their rate, channels and band, and the array they imply."""

import dataclasses
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sloclas_jax import runs
from sloclas_jax.audio import band
from sloclas_jax.audio.channels import ChannelRule
from sloclas_jax.corpus.array_fit import fit_array
from sloclas_jax.corpus.clips import Corpus
from sloclas_jax.corpus.ingest import Intake, read_clips
from sloclas_jax.errors import require
from sloclas_jax.features import tape
from sloclas_jax.features.gcc import gcc_kernel
from sloclas_jax.features.looks import grid_of
from sloclas_jax.features.steering import MAX_MICROPHONES
from sloclas_jax.geometry import MicArray
from sloclas_jax.models import binaural_cnn
from sloclas_jax.settings import DataSettings, FeatureSettings, TrainSettings, feature_rate

_SHAPE_CLIPS, _FIT_CLIPS = 64, 1500
# An array that nobody described is sought out to about 1 m. If none fits, it may be a head.
_SOUGHT_DELAY_S, _ASSUMED_DELAY_S = 3e-3, 1e-3
_LEAST_BANDS = 4


class Survey(NamedTuple):
    """`features` is None for a corpus that holds no audio."""

    features: FeatureSettings | None = None
    microphones: int = 4
    file_channels: int | None = None
    band_hz: tuple[float, float] | None = None
    fitted_array: MicArray | None = None


def _reach(array: MicArray | None, sample_rate: int) -> int:
    """The lags that an array needs. A peak at the longest delay needs its far slope too."""
    return math.ceil(array.max_delay(sample_rate)) + 2 if array else 0


def survey(
    corpus: Corpus, data: DataSettings, settings: TrainSettings, parent: runs.Run | None
) -> Survey:
    if corpus.holds_features:
        require(
            not (data.channels or settings.sample_rate or settings.band_hz)
            and settings.model == "slcnet",
            f"{corpus.name}: holds no audio for --channels, --sample_rate, --band_hz or --model"
            " to act on",
        )
        return Survey()
    some = corpus.subset(np.random.default_rng(0).permutation(len(corpus.clips))[:_FIT_CLIPS])
    first = some.clips[:_SHAPE_CLIPS]
    shapes = [(a.sample_rate, a.samples.shape[1]) for a in (corpus.read(c.path) for c in first)]
    own_rate, file_channels = max(shapes, key=shapes.count)
    usual = parent.audio_features() if parent else FeatureSettings(feature_rate(own_rate))
    rate = settings.sample_rate or usual.sample_rate
    rule = ChannelRule(data.channels, corpus.array)
    if settings.model == "binaural_cnn":
        rate, rule = binaural_cnn.RATE_HZ, rule._replace(needed=2)
    typical = first[shapes.index((own_rate, file_channels))]
    microphones = len(rule.choose(file_channels, f"{corpus.name}: {typical.path}"))
    band_hz = settings.band_hz or usual.band_hz

    meter = band.Meter()

    def clips() -> Iterator[np.ndarray]:
        for number, (clip, _) in enumerate(
            read_clips(some, Intake(rule._replace(needed=microphones), rate))
        ):
            if number < _SHAPE_CLIPS:
                meter.add(clip)
            yield clip

    lags = 2 * _reach(corpus.array, rate) or round(_SOUGHT_DELAY_S * rate)
    sought = FeatureSettings(rate, max(lags, FeatureSettings.max_lag), band_hz)
    gcc = [rows.mean(axis=0) for rows in tape.map_clips(gcc_kernel, clips(), sought, microphones)]
    fitted = fit_array(np.array(gcc), np.array([clip.azimuth_deg for clip in some.clips]), rate)

    reach = max(_reach(corpus.array, rate), _reach(fitted, rate))
    features = FeatureSettings(rate, max(usual.max_lag, reach), band_hz)
    if settings.model == "binaural_cnn":
        features = FeatureSettings(rate)
    if settings.model == "slcnet_plus":
        features = dataclasses.replace(features, max_lag=reach or round(_ASSUMED_DELAY_S * rate))
        require(
            microphones <= MAX_MICROPHONES,
            f"slcnet_plus takes at most {MAX_MICROPHONES} microphones; pick some with --channels",
        )
        require(
            grid_of(features).bands >= _LEAST_BANDS,
            "--band_hz leaves slcnet_plus too little of the band that this array can use",
        )
    return Survey(features, microphones, file_channels, (0.0, meter.upper_edge_hz(rate)), fitted)
