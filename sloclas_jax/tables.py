"""CSV tables: read as people save them, and written so that text stays text."""

import csv
import dataclasses
import io
import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from sloclas_jax import files
from sloclas_jax.errors import InputError

# A spreadsheet runs a cell that starts like this as a formula, unless an apostrophe leads.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


@dataclasses.dataclass(frozen=True)
class Row:
    """One line of a table, which knows where it stands so that errors can say."""

    where: str
    cells: dict[str, str]

    def text(self, column: str) -> str | None:
        """The cell; None if the table lacks the column. An empty cell is an error."""
        cell = self.cells.get(column)
        if cell == "":
            raise InputError(f"{self.where}: {column} is empty")
        return cell[1:] if cell and cell[0] == "'" and _FORMULA.match(cell) else cell

    def label(self, column: str) -> str | None:
        """A name, spelt one way: with plain spaces, and with 1.0 as 1."""
        cell = self.text(column)
        return cell and re.sub(r"^(\d+)[.,]0+$", r"\1", " ".join(cell.split()))

    def number(self, column: str) -> float:
        """A finite number, which may have a decimal comma or a degree sign."""
        cell = self.text(column) or ""
        try:
            value = float(cell.rstrip("° ").replace(",", ".").replace("\N{MINUS SIGN}", "-"))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise InputError(f"{self.where}: {column} is {cell!r}, which is not a number")
        return value


def read_table(path: Path, *, required: Sequence[str]) -> list[Row]:
    """The rows under the first line that names all the required columns."""
    try:
        lines = io.StringIO(path.read_text(encoding="utf-8-sig")).readlines()
        return _parse(path, lines, required)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnicodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as 'CSV UTF-8'") from error
    except csv.Error as error:
        raise InputError(f"{path}: not a CSV table: {error}") from error


def _parse(path: Path, lines: list[str], required: Sequence[str]) -> list[Row]:
    start, delimiter, header = _find_header(path, lines, required)
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
    rows = []
    for raw in reader:
        cells = [cell.strip() for cell in raw]
        if not any(cells):
            continue
        where = f"{path}, line {start + reader.line_num}"
        if any("\n" in cell for cell in cells):
            raise InputError(f"{where}: a quote that opened on an earlier line is still open")
        if any(cells[len(header) :]):
            raise InputError(f"{where}: {len(cells)} cells under {len(header)} column names")
        cells += [""] * len(header)
        rows.append(Row(where, dict(zip(header, cells, strict=False))))
    if not rows:
        raise InputError(f"{path}: no rows under the header")
    unused = {name for name in header if not any(row.cells[name] for row in rows)} - set(required)
    for row in rows:
        for name in unused:
            del row.cells[name]
    return rows


def _find_header(
    path: Path, lines: list[str], required: Sequence[str]
) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines[:50], start=1):
        for delimiter in ",;\t":
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            header = ["_".join(cell.lower().split()) for cell in cells]
            if set(required) <= set(header):
                if twice := [name for name in header if name and header.count(name) > 1]:
                    raise InputError(f"{path}: two columns are named {twice[0]}")
                return number, delimiter, header
    raise InputError(f"{path}: no header line names the columns {', '.join(required)}")


def inert(cell: object) -> object:
    """The cell, safe to open in a spreadsheet. `Row.text` undoes it.

    >>> inert("=1+1"), inert(-1.5)
    ("'=1+1", -1.5)
    """
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def csv_bytes(rows: Iterable[Sequence[object]]) -> bytes:
    """None becomes an empty cell."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(inert, row) for row in rows)
    return text.getvalue().encode(errors="backslashreplace")


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    files.write_bytes(path, csv_bytes([header, *rows]))
