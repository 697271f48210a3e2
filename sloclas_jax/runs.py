"""The run folder: all that is needed to use a model, as JSON and safetensors."""

import dataclasses
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
import xxhash
from flax import traverse_util

from sloclas_jax import files
from sloclas_jax.audio.channels import Layout
from sloclas_jax.errors import InputError, require
from sloclas_jax.geometry import MicArray, array_from_json
from sloclas_jax.metrics import Hearing
from sloclas_jax.models.base import Model
from sloclas_jax.models.binaural_cnn import BinauralCNN
from sloclas_jax.models.slcnet import SLCnet
from sloclas_jax.models.slcnet_plus import SLCnetPlus
from sloclas_jax.settings import DataSettings, FeatureSettings, TrainSettings, from_json

FORMAT_VERSION = 1
DESCRIPTION = "run.json"
WEIGHTS = "weights.safetensors"
_CHECKSUM, _FIT = "checksum", "fit"
PART_CIRCLE = "cover only"
_WIDEST_GAP_DEG, _HEAD_ASKEW_DEG = 60.0, 10.0


@dataclasses.dataclass(frozen=True)
class Provenance:
    """What a run was trained on. `digest` covers every label and every sample."""

    name: str
    simulated: bool
    split: str
    digest: str
    azimuths_deg: tuple[float, ...]
    band_hz: tuple[float, ...] | None
    file_channels: int | None = None

    @property
    def arc_deg(self) -> tuple[float, float] | None:
        """The first and last azimuths, counter-clockwise, if they leave much of the circle out."""
        ring = [*self.azimuths_deg, *(azimuth + 360 for azimuth in self.azimuths_deg[:1])]
        gaps = np.diff(ring)
        if not len(gaps) or gaps.max() <= max(
            _WIDEST_GAP_DEG, 1.5 * np.median(gaps) * (len(gaps) > 2)
        ):
            return None
        return ring[gaps.argmax() + 1] % 360, ring[gaps.argmax()]


@dataclasses.dataclass(frozen=True)
class Run:
    """A model and what it expects.

    `features` is None if it was trained on `featall.mat`. `array` is the geometry that was given,
    and `fitted_array` the one that the training clips imply, in their labels' frame.
    """

    settings: TrainSettings
    data: DataSettings
    trained_on: Provenance
    features: FeatureSettings | None
    microphones: int
    array: MicArray | None
    classes: tuple[str, ...]
    fitted_array: MicArray | None = None
    variables: dict[str, Any] = dataclasses.field(default_factory=dict, repr=False, compare=False)

    @property
    def model(self) -> Model:
        if self.settings.model == "slcnet_plus":
            return SLCnetPlus(len(self.classes), self.audio_features())
        if self.settings.model == "binaural_cnn":
            return BinauralCNN(self.audio_features(), str(self.settings.output))
        return SLCnet(len(self.classes))

    @property
    def doa_weight(self) -> float:
        return self.settings.doa_weight if self.classes else 1.0

    @property
    def gives_direction(self) -> bool:
        return self.doa_weight > 0

    @property
    def gives_class(self) -> bool:
        return self.doa_weight < 1

    @property
    def frame(self) -> str:
        arc = self.trained_on.arc_deg
        limit = f", which {PART_CIRCLE} {arc[0]:g}° to {arc[1]:g}°" if arc else ""
        return f"that of the labels of {self.trained_on.name}{limit}"

    @property
    def hearing(self) -> Hearing:
        if self.settings.output == "side":
            return "sides"
        is_head = self.settings.model == "binaural_cnn" or (self.array and self.array.is_head)
        return "head" if is_head else "array"

    @property
    def heard_array(self) -> MicArray | None:
        """The geometry in the labels' frame, if it is known. A head is more than two points."""
        fitted = self.fitted_array
        if fitted and self.array and self.array.is_head:
            x, y, _ = np.subtract(fitted.positions_m[0], fitted.positions_m[1])
            if abs(np.degrees(np.arctan2(x, y))) < _HEAD_ASKEW_DEG:
                return self.array
        return fitted

    def audio_features(self) -> FeatureSettings:
        if self.features is None:
            raise InputError(
                f"this run was trained on the features in {self.trained_on.name}, whose extractor"
                " is unpublished, so it cannot take audio"
            )
        return self.features

    @property
    def layout(self) -> Layout | None:
        """The channels that training picked, which then hold for files of the same count."""
        count, channels = self.trained_on.file_channels, self.data.channels
        return Layout(count, channels) if count and channels else None

    def check_array(self, array: MicArray | None, *, where: object) -> None:
        """Refuses an array other than the run's own."""
        if array is None:
            return
        require(
            array.matches(self.array) if self.array else len(array) == self.microphones,
            f"{where}: not the array that this run was trained for",
        )


def _checksum(arrays: dict[str, np.ndarray]) -> np.ndarray:
    digest = xxhash.xxh3_64()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.ravel().data)
    return np.frombuffer(digest.digest(), np.uint8)


def save_arrays(path: Path, tree: dict[str, Any]) -> None:
    flat = traverse_util.flatten_dict(tree, sep="/")
    # safetensors silently scrambles an array that is not contiguous.
    arrays = {name: np.asarray(leaf, order="C") for name, leaf in flat.items()}
    files.write_bytes(path, safetensors.numpy.save({**arrays, _CHECKSUM: _checksum(arrays)}))


def load_arrays(path: Path) -> dict[str, Any]:
    try:
        arrays = safetensors.numpy.load_file(path)
    except (safetensors.SafetensorError, OSError, TypeError) as error:
        raise InputError(f"{path}: damaged: {error}") from error
    saved = arrays.pop(_CHECKSUM, np.zeros(0))
    require(np.array_equal(saved, _checksum(arrays)), f"{path}: damaged: its checksum is wrong")
    return traverse_util.unflatten_dict(arrays, sep="/")


def _fit(run: Run) -> np.ndarray:
    """What weights must agree with. Renaming a class does not change it."""
    features = run.features and (run.features.sample_rate, run.features.max_lag)
    text = json.dumps(
        [run.settings.model, run.settings.output, len(run.classes), run.microphones, features]
    )
    return np.frombuffer(text.encode(), np.uint8)


def save_weights(workdir: Path, run: Run) -> None:
    save_arrays(workdir / WEIGHTS, {**run.variables, _FIT: _fit(run)})


def save_description(workdir: Path, run: Run) -> None:
    description = dataclasses.asdict(dataclasses.replace(run, variables={}))
    del description["variables"]
    description["array"] = run.array and run.array.to_json()
    description["fitted_array"] = run.fitted_array and run.fitted_array.to_json()
    files.write_json(workdir / DESCRIPTION, {"format_version": FORMAT_VERSION, **description})


def load_description(workdir: Path) -> Run:
    """The run without its weights, whether or not training has finished."""
    path = workdir / DESCRIPTION
    require(path.is_file(), f"{workdir}: no run here; train one, or give --workdir or --array")
    saved = files.read_json(path)
    files.require_format(saved, FORMAT_VERSION, path)
    try:
        return Run(
            settings=from_json(TrainSettings, saved["settings"]),
            data=from_json(DataSettings, saved["data"]),
            trained_on=from_json(Provenance, saved["trained_on"]),
            features=saved["features"] and from_json(FeatureSettings, saved["features"]),
            microphones=saved["microphones"],
            array=saved["array"] and array_from_json(saved["array"], where=path),
            classes=tuple(saved["classes"]),
            fitted_array=saved["fitted_array"]
            and array_from_json(saved["fitted_array"], where=path),
        )
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise InputError(f"{path}: damaged: {error!r}") from error


def load_run(workdir: str | os.PathLike[str]) -> Run:
    """The trained model in a run folder."""
    folder = Path(workdir)
    run = load_description(folder)
    require(
        (folder / WEIGHTS).is_file(),
        f"{folder}: training has not finished; run the same train command again to resume it",
    )
    variables = load_arrays(folder / WEIGHTS)
    require(
        np.array_equal(variables.pop(_FIT, None), _fit(run)),
        f"{folder / WEIGHTS}: damaged: these are not the weights that {DESCRIPTION} describes",
    )
    return dataclasses.replace(run, variables=variables)
