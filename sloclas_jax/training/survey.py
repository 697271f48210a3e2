"""A first look at some training clips: their rate, channels and band, and the array they imply."""

import dataclasses
from typing import NamedTuple

import numpy as np

from sloclas_jax import runs
from sloclas_jax.audio.channels import ChannelRule
from sloclas_jax.corpus.array_fit import fit_array, reach, some_clips, sought_features
from sloclas_jax.corpus.clips import Corpus
from sloclas_jax.corpus.ingest import Intake
from sloclas_jax.corpus.inspection import inspect
from sloclas_jax.errors import require
from sloclas_jax.features.looks import grid_of
from sloclas_jax.features.steering import MAX_MICROPHONES
from sloclas_jax.geometry import MicArray
from sloclas_jax.models import binaural_cnn
from sloclas_jax.settings import DataSettings, FeatureSettings, TrainSettings, feature_rate

_SHAPE_CLIPS = 64
# If nobody described the array, and none fits, it may be a head.
_ASSUMED_DELAY_S = 1e-3
_LEAST_BANDS = 4


class Survey(NamedTuple):
    """`features` is None for a corpus that holds no audio."""

    features: FeatureSettings | None = None
    microphones: int = 4
    file_channels: int | None = None
    band_hz: tuple[float, float] | None = None
    fitted_array: MicArray | None = None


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
    some = some_clips(corpus)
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

    intake = Intake(rule._replace(needed=microphones), rate)
    seen = inspect(some, intake, sought_features(corpus.array, rate, band_hz), microphones)
    fitted = fit_array(seen.clips_gcc, np.array([clip.azimuth_deg for clip in some.clips]), rate)

    lags = max(reach(corpus.array, rate), reach(fitted, rate))
    features = FeatureSettings(rate, max(usual.max_lag, lags), band_hz)
    if settings.model == "binaural_cnn":
        features = FeatureSettings(rate)
    if settings.model == "slcnet_plus":
        features = dataclasses.replace(features, max_lag=lags or round(_ASSUMED_DELAY_S * rate))
        require(
            microphones <= MAX_MICROPHONES,
            f"slcnet_plus takes at most {MAX_MICROPHONES} microphones; pick some with --channels",
        )
        require(
            grid_of(features).bands >= _LEAST_BANDS,
            "--band_hz leaves slcnet_plus too little of the band that this array can use",
        )
    return Survey(features, microphones, file_channels, (0.0, seen.top_hz), fitted)
