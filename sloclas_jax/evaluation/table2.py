"""Our three runs beside the paper's Table 2."""

from pathlib import Path
from typing import Any, NamedTuple

from sloclas_jax import files, pages
from sloclas_jax.evaluation import report
from sloclas_jax.evaluation.results import headline, remarks
from sloclas_jax.training.checkpoints import History


class Column(NamedTuple):
    title: str
    folder: str
    doa_weight: float
    paper: dict[str, float | None]


def _paper(*values: float | None) -> dict[str, float | None]:
    return dict(zip(("mae_deg", "doa_accuracy", "class_accuracy"), values, strict=True))


COLUMNS = (
    Column("Direction alone", "direction", 1.0, _paper(4.68, 0.9493, None)),
    Column("Class alone", "class", 0.0, _paper(None, None, 0.7723)),
    Column("Both, λ = 0.99", "multitask", 0.99, _paper(4.39, 0.9521, 0.8001)),
)


def write_table2(out: Path, measured: list[dict[str, Any]], histories: list[History]) -> str:
    """Writes the table and Figure 4 from each column's metrics and history; gives it as text."""
    header = ["", *(column.title for column in COLUMNS)]
    rows = [[name] for name, _ in headline(COLUMNS[0].paper)]
    for column, values in zip(COLUMNS, measured, strict=True):
        for row, (_, ours), (_, theirs) in zip(
            rows, headline(values)[:3], headline(column.paper), strict=True
        ):
            row.append("n/a" if theirs == "n/a" else f"{ours} (paper: {theirs})")
    last = measured[-1]
    subtitle = (
        f"Ours: {last['clips']} clips of {last['data']}, split: {last['split']}."
        " The paper's: SLoClas, split: paper."
    )
    lines = {
        column.title: report.curves_of(history, "test")
        for column, history in zip(COLUMNS, histories, strict=True)
    }
    page = pages.render_page(
        title="Table 2",
        subtitle=subtitle,
        remarks=remarks(last),
        sections=[
            pages.Section("Results", header=header, rows=rows),
            *report.learning_curves(lines),
        ],
    )
    files.write_bytes(out / report.REPORT, page)
    files.write_json(
        out / "table2.json",
        {c.folder: {"ours": m, "paper": c.paper} for c, m in zip(COLUMNS, measured, strict=True)},
    )
    table = [f"{row[0]:16}" + "".join(f"{cell:26}" for cell in row[1:]) for row in [header, *rows]]
    return "\n".join([subtitle, *remarks(last), *map(str.rstrip, table)])
