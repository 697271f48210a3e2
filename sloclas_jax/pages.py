"""Self-contained HTML pages, with charts as inline SVG. Users' text in them stays text."""

import contextlib
import dataclasses
import io
from collections.abc import Iterator, Sequence
from typing import Any

import jinja2
import markupsafe
import matplotlib as mpl
from matplotlib.figure import Figure

COLOURS = 2 * (
    *("#2563eb", "#dc2626", "#059669", "#d97706", "#7c3aed"),
    *("#0891b2", "#db2777", "#65a30d", "#78350f", "#475569"),
)
_STYLE: Any = {
    "axes.prop_cycle": f"cycler(color={list(COLOURS)})",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.edgecolor": "#94a3b8",
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e2e8f0",
    "font.size": 9,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "sloclas",
    "text.parse_math": False,
}


class Chart:
    """A figure that a template can place."""

    def __init__(self, width: float, height: float) -> None:
        self.figure = Figure((width, height), layout="constrained")
        self.svg = markupsafe.Markup()


@contextlib.contextmanager
def chart(width: float = 9.6, height: float = 2.8) -> Iterator[Chart]:
    """Draw on `.figure` inside the block, and take `.svg` after it."""
    with mpl.rc_context(_STYLE):
        drawn, text = Chart(width, height), io.StringIO()
        yield drawn
        blank = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        drawn.figure.savefig(text, format="svg", metadata=blank)
    # Matplotlib has escaped all the text within.
    drawn.svg = markupsafe.Markup("<svg" + text.getvalue().partition("<svg")[2])


@dataclasses.dataclass(frozen=True)
class Section:
    """A chart, a table or both. A shaded table holds counts, tinted by their share of the row."""

    title: str
    caption: str = ""
    svg: str = ""
    header: Sequence[str] = ()
    rows: Sequence[Sequence[object]] = ()
    shaded: bool = False


def render_page(
    *,
    title: str,
    subtitle: str,
    remarks: Sequence[str] = (),
    tiles: Sequence[tuple[str, str]] = (),
    sections: Sequence[Section],
) -> bytes:
    environment = jinja2.Environment(loader=jinja2.PackageLoader("sloclas_jax"), autoescape=True)
    page = environment.get_template("page.html").render(
        title=title, subtitle=subtitle, remarks=remarks, tiles=tiles, sections=sections
    )
    return page.encode(errors="replace")
