"""From data settings to a corpus."""

import dataclasses
from pathlib import Path

from sloclas_jax.audio.channels import Layout
from sloclas_jax.corpus import datasets
from sloclas_jax.corpus.clips import Corpus
from sloclas_jax.corpus.layouts import open_corpus
from sloclas_jax.errors import require
from sloclas_jax.geometry import PRESETS, array_of_channels, load_array
from sloclas_jax.settings import DataSettings

DEFAULT_DATASET = "sloclas"


def resolve(data: DataSettings) -> DataSettings:
    """The same settings, meaning the same from any working directory and on any later day.

    With neither a corpus nor a dataset left in them, they mean the built-in simulated corpus.
    """
    if data.array and data.array not in PRESETS:
        data = dataclasses.replace(data, array=str(Path(data.array).resolve()))
    if data.corpus:
        return dataclasses.replace(data, corpus=str(Path(data.corpus).resolve()), data_dir=None)
    data_dir = datasets.data_directory(data.data_dir).resolve()
    require(data.data_dir is None or data_dir.is_dir(), f"{data_dir}: no such data directory")
    if data.dataset or datasets.is_built(DEFAULT_DATASET, data_dir):
        dataset = data.dataset or DEFAULT_DATASET
        return dataclasses.replace(data, dataset=dataset, data_dir=str(data_dir))
    return dataclasses.replace(data, data_dir=None)


def open_data(data: DataSettings, layout: Layout | None = None) -> Corpus:
    """The corpus that resolved settings name, with the array of the channels that they pick.

    Where they pick none, a run's `layout` may.
    """
    if data.corpus:
        corpus = open_corpus(Path(data.corpus))
    elif data.dataset:
        corpus = datasets.open_dataset(data.dataset, datasets.data_directory(data.data_dir))
    else:
        from sloclas_jax.corpus.simulation import built_in_corpus  # SciPy is slow to import.

        corpus = built_in_corpus()
    if data.array:
        return dataclasses.replace(corpus, array=load_array(data.array))
    if (data.channels or layout) and corpus.array:
        file_channels = corpus.read(corpus.clips[0].path).samples.shape[1]
        channels = data.channels
        if layout and not channels and layout.file_channels == file_channels:
            channels = layout.microphones
        array = array_of_channels(corpus.array, channels, file_channels)
        return dataclasses.replace(corpus, array=array)
    return corpus
