"""`report.html`: the metrics, the learning curves, and where the errors are."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sloclas_jax import files, metrics, pages
from sloclas_jax.evaluation.results import Result, headline, remarks
from sloclas_jax.geometry import angular_error_deg
from sloclas_jax.training.checkpoints import History

REPORT = "report.html"
_AZIMUTH_BIN_DEG = 5
_CURVES = {
    "doa_accuracy": ("Direction: within 5° (%)", 100),
    "mae_deg": ("Direction: mean error (°)", 1),
    "side_accuracy": ("Left or right (%)", 100),
    "class_accuracy": ("Class accuracy (%)", 100),
}
Lines = Mapping[str, dict[str, list[float]]]


def curves_of(history: History, part: str) -> dict[str, list[float]]:
    """Each metric of one part, by epoch."""
    return {
        name: [epoch[f"{part}/{name}"] for epoch in history]
        for name in _CURVES
        if history and f"{part}/{name}" in history[0]
    }


def _draw_curves(lines: Lines, axis: str, positions: Sequence[float] | None = None) -> str:
    """A panel for each metric, with a line for each label that has it. Positions count from 1."""
    names = [name for name in _CURVES if any(name in curves for curves in lines.values())]
    with pages.chart() as chart:
        panels = chart.figure.subplots(1, len(names), squeeze=False)[0]
        for axes, name in zip(panels, names, strict=True):
            title, scale = _CURVES[name]
            for colour, (label, curves) in zip(pages.COLOURS, lines.items(), strict=False):
                if name in curves:
                    values = scale * np.array(curves[name])
                    places = positions or range(1, len(values) + 1)
                    axes.plot(places, values, ".-", label=label, color=colour, ms=3)
            axes.set(title=title, xlabel=axis, ylim=(0, 102 if scale == 100 else None))
            axes.locator_params(axis="x", integer=True)
            axes.legend()
    return chart.svg


def learning_curves(lines: Lines) -> Iterator[pages.Section]:
    """The paper's Figure 4, from `curves_of` for each line's label."""
    if any(lines.values()):
        caption = "The last epoch's weights are kept. These curves steer nothing."
        yield pages.Section("Learning curves", caption, _draw_curves(lines, "Epoch"))


def _in_noise(study: dict[str, Any] | None) -> Iterator[pages.Section]:
    if study:
        lines = {
            label: {
                name: [row[name] for row in rows] for name in _CURVES if rows[0][name] is not None
            }
            for label, rows in study["methods"].items()
        }
        svg = _draw_curves(lines, "SNR (dB)", study["snr_db"])
        yield pages.Section("In noise", f"The same clips, with noise added: {study['noise']}.", svg)


def _by_azimuth(result: Result) -> Iterator[pages.Section]:
    if result.azimuth_deg is None or result.hearing == "sides":
        return
    truth = result.true_azimuth_deg
    errors = angular_error_deg(result.azimuth_deg, truth)
    bins = np.rint(truth / _AZIMUTH_BIN_DEG) * _AZIMUTH_BIN_DEG % 360
    centres = np.unique(bins)
    with pages.chart(height=2.4) as chart:
        axes = chart.figure.subplots()
        axes.bar(centres, [errors[bins == centre].mean() for centre in centres], width=4)
        axes.set(xlabel="True azimuth (°)", ylabel="Mean error (°)", xlim=(-5, 360))
        axes.set_xticks(range(0, 360, 45))
    yield pages.Section("Error by azimuth", f"The frame is {result.about['frame']}.", chart.svg)


def _by_class(result: Result) -> Iterator[pages.Section]:
    names = np.array([clip.class_name or "" for clip in result.clips])
    true_azimuth_deg, true_class = result.true_azimuth_deg, result.true_class_index
    rows, titles = [], list(dict(headline(result.paper_metrics())))
    for name in filter(None, np.unique(names).tolist()):
        chosen = names == name
        azimuth_deg, class_index = (
            None if values is None else values[chosen]
            for values in (result.azimuth_deg, result.class_index)
        )
        values = metrics.paper_metrics(
            azimuth_deg, class_index, true_azimuth_deg[chosen], true_class[chosen], result.hearing
        )
        cells = dict(headline(values))
        rows.append([name, chosen.sum(), *(cells.get(title, "n/a") for title in titles)])
    if rows:
        yield pages.Section("Error by class", header=["Class", "Clips", *titles], rows=rows)


def _confusion(result: Result) -> Iterator[pages.Section]:
    truth = result.true_class_index
    if result.class_index is None or not (truth >= 0).any():
        return
    counts = np.zeros((len(result.classes),) * 2, int)
    np.add.at(counts, (truth[truth >= 0], result.class_index[truth >= 0]), 1)
    yield pages.Section(
        "Confusion matrix",
        "Rows are the true class, and columns the predicted one.",
        header=["", *result.classes],
        rows=[[name, *row] for name, row in zip(result.classes, counts.tolist(), strict=True)],
        shaded=True,
    )


def write_report(out: Path, result: Result, history: History) -> None:
    values = result.metrics()
    lines = {part: curves_of(history, part) for part in ("test", "validation")}
    weight = "" if values["lambda"] is None else f", λ = {values['lambda']:g}"
    page = pages.render_page(
        title=f"{values['model']}{weight}",
        subtitle=f"{values['clips']} clips of {values['data']}. Split: {values['split']}.",
        remarks=remarks(values),
        tiles=headline(values),
        sections=[
            *learning_curves(lines),
            *_in_noise(values.get("noise_study")),
            *_by_azimuth(result),
            *_by_class(result),
            *_confusion(result),
        ],
    )
    files.write_bytes(out / REPORT, page)
