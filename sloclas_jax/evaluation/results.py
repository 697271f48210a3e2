"""Predictions beside their labels, and the files that record them."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sloclas_jax import files, metrics, tables
from sloclas_jax.corpus.clips import Clip, Corpus
from sloclas_jax.runs import PART_CIRCLE

METRICS = "metrics.json"
PREDICTIONS = "predictions.csv"
PREDICTION_COLUMNS = ("path", "azimuth_deg", "predicted_azimuth_deg", "class", "predicted_class")


@dataclasses.dataclass(frozen=True)
class Result:
    """A prediction is None for a task that the method lacks. `about` says what was scored."""

    clips: Sequence[Clip]
    azimuth_deg: np.ndarray | None
    class_index: np.ndarray | None
    classes: tuple[str, ...]
    about: dict[str, Any]
    fold: Callable[[np.ndarray], np.ndarray] = np.asarray
    hearing: metrics.Hearing = "array"
    class_probability: np.ndarray | None = None
    unknown_score: np.ndarray | None = None

    @property
    def true_azimuth_deg(self) -> np.ndarray:
        """Folded, for a method that cannot tell front from back."""
        return self.fold(np.array([clip.azimuth_deg for clip in self.clips]))

    @property
    def true_class_index(self) -> np.ndarray:
        """-1 where the clip's class is not one that the method knows."""
        indices: dict[str | None, int] = {name: index for index, name in enumerate(self.classes)}
        return np.array([indices.get(clip.class_name, -1) for clip in self.clips], int)

    def paper_metrics(self) -> dict[str, float | None]:
        return metrics.paper_metrics(
            self.azimuth_deg,
            self.class_index,
            self.true_azimuth_deg,
            self.true_class_index,
            self.hearing,
        )

    def _confidence_metrics(self) -> dict[str, float | None]:
        truth, error, area = self.true_class_index, None, None
        if self.class_probability is not None:
            right = (truth == self.class_index)[truth >= 0]
            error = metrics.calibration_error(self.class_probability[truth >= 0], right)
        if self.unknown_score is not None:
            named = np.array([clip.class_name is not None for clip in self.clips])
            area = metrics.auroc(self.unknown_score[named], truth[named] < 0)
        return {"calibration_error": error, "unknown_auroc": area}

    def metrics(self) -> dict[str, Any]:
        known = self.true_class_index >= 0
        return {
            "clips": len(self.clips),
            **self.paper_metrics(),
            **self._confidence_metrics(),
            "clips_of_known_class": None if self.class_index is None else int(known.sum()),
            **self.about,
        }

    def save(self, out: Path) -> None:
        blank: list[Any] = [None] * len(self.clips)
        azimuths = blank if self.azimuth_deg is None else self.azimuth_deg.round(2).tolist()
        classes = blank if self.class_index is None else [self.classes[i] for i in self.class_index]
        extras = {}
        if self.class_probability is not None and self.unknown_score is not None:
            extras = {
                "class_probability": self.class_probability.round(4).tolist(),
                "unknown_score": self.unknown_score.round(6).tolist(),
            }
        columns = zip(self.clips, azimuths, classes, *extras.values(), strict=True)
        tables.write_table(
            out / PREDICTIONS,
            [*PREDICTION_COLUMNS, *extras],
            (
                (clip.path, clip.azimuth_deg, azimuth, clip.class_name, *rest)
                for clip, azimuth, *rest in columns
            ),
        )
        files.write_json(out / METRICS, self.metrics())


def describe(corpus: Corpus, split: str, *, model: str, frame: str) -> dict[str, Any]:
    """What was scored, by a method that was trained on none of it."""
    return {
        "model": model,
        "lambda": None,
        "data": corpus.name,
        "simulated": corpus.simulated,
        "split": split,
        "trained_on": None,
        "frame": frame,
        "clips_trained_on": None,
        "clips_of_trained_sources": None,
    }


def headline(values: dict[str, Any]) -> list[tuple[str, str]]:
    """The paper's three metrics, named and formatted; and a head's fourth."""
    forms = [
        ("Mean error", "mae_deg", "{:.2f}°"),
        ("Within 5°", "doa_accuracy", "{:.2%}"),
        ("Class accuracy", "class_accuracy", "{:.2%}"),
    ]
    if values.get("side_accuracy") is not None:
        forms.append(("Left or right", "side_accuracy", "{:.2%}"))
    return [
        (name, "n/a" if values[k] is None else form.format(values[k])) for name, k, form in forms
    ]


def remarks(values: dict[str, Any]) -> list[str]:
    """What a reader must know before quoting the metrics."""
    clips, said = values["clips"], []
    if values["simulated"]:
        said.append("The clips are simulated. These are not results on SLoClas.")
    if "folded" in values["frame"]:
        said.append(f"Labels and answers are compared in one frame: {values['frame']}.")
    if PART_CIRCLE in values["frame"]:
        said.append(f"The run knows only part of the circle. Its frame is {values['frame']}.")
    if not clips:
        return [*said, "The split keeps no test part. Score other clips with eval --corpus."]
    if values["clips_trained_on"] is not None:
        said.append(f"{values['clips_trained_on']} of these {clips} clips were trained on.")
    if heard := values["clips_of_trained_sources"]:
        said.append(f"{heard} are of sounds that training heard.")
    if values["clips_of_known_class"] not in (None, clips):
        unknown = clips - values["clips_of_known_class"]
        said.append(f"{unknown} have no class that the run knows, and count for direction alone.")
    return said
