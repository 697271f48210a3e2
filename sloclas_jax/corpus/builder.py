"""The TFDS builder behind `tfds_builders/`: any corpus, losslessly, as ArrayRecord."""

import dataclasses
import functools
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sloclas_jax import files, parallel
from sloclas_jax.audio.samples import full_scale
from sloclas_jax.corpus import datasets
from sloclas_jax.corpus.clips import Clip, Corpus
from sloclas_jax.corpus.layouts import open_corpus
from sloclas_jax.errors import InputError, require

tfds: Any = datasets.import_tfds()

# TFDS holds a whole shard in memory while it writes it.
_SHARD_BYTES = 1 << 27


class _LocalInfo(tfds.core.DatasetInfo):
    def initialize_from_bucket(self) -> None:
        """These datasets are not in TFDS's cloud bucket, so do not ask it."""


@dataclasses.dataclass(frozen=True)
class _Survey:
    """What reading every clip showed: the type that holds them all, and their sizes."""

    corpus: Corpus
    dtype: np.dtype[Any]
    channels: int
    samples: dict[str, int]

    @property
    def splits(self) -> dict[str, Sequence[Clip]]:
        return {"clips": self.corpus.clips} | (
            {"noise": self.corpus.noise} if self.corpus.noise else {}
        )


def _survey(corpus: Corpus) -> _Survey:
    def describe(path: str) -> tuple[tuple[int, ...], np.dtype[Any]]:
        samples = corpus.read(path).samples
        return samples.shape, samples.dtype

    require(not corpus.holds_features, f"{corpus.name}: holds no audio; give it to --corpus")
    require(
        not any(clip.track for clip in corpus.clips),
        f"{corpus.name}: has moving sources, which a dataset cannot hold; give it to --corpus",
    )
    paths = [clip.path for clip in (*corpus.clips, *corpus.noise)]
    shapes, dtypes = zip(*parallel.ordered_map(describe, paths), strict=True)
    for path, shape in zip(paths, shapes, strict=True):
        require(
            shape[1] == shapes[0][1],
            f"{corpus.name}: {path} has {shape[1]} channel(s), but {paths[0]} has {shapes[0][1]}",
        )
    samples = {path: shape[0] for path, shape in zip(paths, shapes, strict=True)}
    return _Survey(corpus, np.result_type(*set(dtypes)), shapes[0][1], samples)


class CorpusBuilder(tfds.core.ShardBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """Builds the corpus in `--manual_dir`, and builds it again whenever it has changed."""

    VERSION = tfds.core.Version(datasets.VERSION)
    _survey: _Survey | None = None
    _origin: Path | None = None

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "file_format": "array_record"})

    def open_input(self, manual_dir: Path) -> tuple[Corpus, Path | None]:
        """The corpus to build, and where to look later for changes to it."""
        return open_corpus(manual_dir), manual_dir

    @functools.cached_property
    def info(self) -> Any:
        """Cached on the instance, to be dropped once the input shows what the features are."""
        return self._info()

    def _info(self) -> Any:
        features = None
        if survey := self._survey:
            audio = tfds.features.Tensor(
                shape=(None, survey.channels), dtype=survey.dtype.type, encoding="bytes"
            )
            features = tfds.features.FeaturesDict(
                {
                    "audio": audio,
                    "sample_rate": np.int32,
                    "azimuth_deg": np.float32,
                    "class": tfds.features.ClassLabel(names=survey.corpus.classes),
                    **{name: tfds.features.Text() for name in ("path", "source", "fold")},
                }
            )
        return _LocalInfo(builder=self, description=self.__doc__, features=features)

    def download_and_prepare(
        self, *, download_dir: Any = None, download_config: Any = None, **kwargs: Any
    ) -> None:
        config = download_config or tfds.download.DownloadConfig()
        downloads = Path(download_dir or Path(self.data_dir_root, "downloads"))
        try:
            corpus, self._origin = self.open_input(
                Path(config.manual_dir or downloads / "manual").resolve()
            )
            require(
                config.max_examples_per_split is None,
                "--max_examples_per_split is not supported: a part could be taken for the whole",
            )
            manifest = Path(self.data_dir, datasets.MANIFEST)
            built = files.read_json(manifest) if manifest.exists() else {}
            current = corpus.stamp(), self._origin and str(self._origin)
            if (built.get("stamp"), built.get("origin")) != current or not self._is_whole():
                self._survey = _survey(corpus)
                self._rebuild(downloads, config.replace(try_download_gcs=False))
        except InputError as error:
            sys.exit(f"error: {error}")

    def _is_whole(self) -> bool:
        return all(
            sum(path.stat().length for path in split.filepaths if path.exists()) == split.num_bytes
            for split in self.info.splits.values()
        )

    def _rebuild(self, downloads: Path, config: Any) -> None:
        """Builds beside the old data, which stays until the new is whole."""
        final = Path(self.data_dir)
        staging = final.with_name(f".{final.name}{files.PARTIAL_SUFFIX}")
        shutil.rmtree(staging, ignore_errors=True)
        del self.info
        self.info.set_file_format("array_record")
        with tfds.core.utils.temporary_assignment(self, "_data_dir", str(staging)):
            super().download_and_prepare(download_dir=downloads, download_config=config)
        shutil.rmtree(final, ignore_errors=True)
        staging.rename(final)
        self.info.update_data_dir(str(final))

    def _shard_iterators_per_split(self, dl_manager: Any) -> dict[str, list[Callable[[], Any]]]:
        survey = self._survey
        assert survey is not None
        corpus = survey.corpus
        manifest = {
            "origin": self._origin and str(self._origin),
            "stamp": corpus.stamp(),
            "array": corpus.array and corpus.array.to_json(),
            "simulated": corpus.simulated,
            "is_sloclas": corpus.is_sloclas,
            "splits": {name: list(map(vars, clips)) for name, clips in survey.splits.items()},
        }
        files.write_json(Path(self.data_dir, datasets.MANIFEST), manifest)
        return {
            name: [functools.partial(_records, survey, shard) for shard in _shards(survey, clips)]
            for name, clips in survey.splits.items()
        }


def _shards(survey: _Survey, clips: Sequence[Clip]) -> list[list[Clip]]:
    shards: dict[int, list[Clip]] = {}
    written = 0
    for clip in clips:
        shards.setdefault(written // _SHARD_BYTES, []).append(clip)
        written += survey.samples[clip.path] * survey.channels * survey.dtype.itemsize
    return list(shards.values())


def _records(survey: _Survey, clips: list[Clip]) -> Iterator[tuple[str, dict[str, Any]]]:
    def record(clip: Clip) -> tuple[str, dict[str, Any]]:
        samples, sample_rate = survey.corpus.read(clip.path)
        if samples.dtype != survey.dtype:
            scale = full_scale(survey.dtype) / full_scale(samples.dtype)
            samples = (samples.astype(np.float64) * scale).astype(survey.dtype)
        return clip.path, {
            "audio": samples,
            "sample_rate": sample_rate,
            "azimuth_deg": clip.azimuth_deg,
            "class": clip.class_name or -1,
            "path": clip.path,
            "source": clip.source or "",
            "fold": clip.fold or "",
        }

    return parallel.ordered_map(record, clips)
