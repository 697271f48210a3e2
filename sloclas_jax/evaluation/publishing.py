"""Writing out an evaluation."""

from pathlib import Path

from sloclas_jax import files
from sloclas_jax.evaluation.report import REPORT, write_report
from sloclas_jax.evaluation.results import Result, headline, remarks
from sloclas_jax.training.loop import HISTORY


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
            f"Report: {out / REPORT}",
        ]
    )
