"""Writing out an evaluation."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sloclas_jax import files
from sloclas_jax.evaluation.report import REPORT, write_report
from sloclas_jax.evaluation.results import Result, headline, remarks
from sloclas_jax.training.loop import HISTORY


def _noise_lines(study: dict[str, Any] | None) -> Iterator[str]:
    if study:
        for method, rows in study["methods"].items():
            yield f"{method}, in noise ({study['noise']}):"
            for snr_db, row in zip(study["snr_db"], rows, strict=True):
                yield f"  {snr_db:5g} dB" + "".join(f"{value:>10}" for _, value in headline(row))


def publish(result: Result, out: Path, workdir: Path | None) -> str:
    """Writes the metrics, predictions and report, and gives a summary for the terminal."""
    result.save(out)
    write_report(out, result, files.read_json(workdir / HISTORY) if workdir else [])
    values = result.metrics()
    return "\n".join(
        [
            f"{values['clips']} clips of {values['data']}, split: {values['split']}.",
            *remarks(values),
            *(f"  {name:16}{value:>8}" for name, value in headline(values)),
            *_noise_lines(values.get("noise_study")),
            f"Report: {out / REPORT}",
        ]
    )
