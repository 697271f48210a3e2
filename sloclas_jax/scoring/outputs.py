"""The tables of a scoring folder, as CSV, Parquet and Audacity labels."""

import datetime as dt
import io
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from sloclas_jax import tables
from sloclas_jax.errors import missing_extra
from sloclas_jax.scoring.clock import Start
from sloclas_jax.scoring.inputs import Input
from sloclas_jax.scoring.recordings import Event, Result
from sloclas_jax.scoring.store import Store
from sloclas_jax.tracking.frames import Frames

_TEXT = ("file", "class", "status", "message")
_FRAME_COLUMNS = ("file", *Frames._fields)


class Table(NamedTuple):
    header: Sequence[str]
    rows: list[list[Any]]

    def column(self, name: str) -> list[Any]:
        index = self.header.index(name)
        return [row[index] for row in self.rows]


def files_table(results: Mapping[str, Result]) -> Table:
    rows = [
        [name, result.status, None if result.error else round(result.duration_s, 3), result.message]
        for name, result in results.items()
    ]
    return Table(["file", "status", "duration_s", "message"], rows)


def events_table(
    events: Mapping[str, list[Event]], starts: Mapping[str, Start] | None, zone: dt.tzinfo | None
) -> Table:
    header = ["file", *Event._fields[:4], "class", "class_probability"]
    rows = []
    for name, found in events.items():
        for event in sorted(found, key=lambda event: event[:3]):
            times_s = round(event.start_s, 3), round(event.end_s, 3)
            chance = event.class_probability and round(event.class_probability, 3)
            direction = round(event.azimuth_deg, 1) % 360, round(event.azimuth_confidence, 3)
            row: list[Any] = [name, *times_s, *direction, event.class_name, chance]
            if starts is not None:
                row += [
                    (starts[name].time + dt.timedelta(seconds=s)).astimezone(zone) for s in times_s
                ]
            rows.append(row)
    return Table(header if starts is None else [*header, "start_time", "end_time"], rows)


def write_csv(store: Store, name: str, table: Table) -> None:
    rows = (
        [
            cell.isoformat(timespec="milliseconds") if isinstance(cell, dt.datetime) else cell
            for cell in row
        ]
        for row in table.rows
    )
    store.write(f"{name}.csv", tables.csv_bytes([table.header, *rows]))


def _frame_blocks(store: Store, recordings: Sequence[Input]) -> Iterator[tuple[str, bytes]]:
    """Whole lines of stored frames, a few megabytes at a time, with their recording's name."""
    for recording in recordings:
        with store.reading(store.frames_name(recording)) as file:
            while block := file.read(1 << 21):
                yield recording.name, block + file.readline()


def write_frames_csv(store: Store, recordings: Sequence[Input]) -> None:
    with store.writing("frames.csv") as out:
        out.write(tables.csv_bytes([_FRAME_COLUMNS]))
        for name, block in _frame_blocks(store, recordings):
            prefix = tables.csv_bytes([[name, ""]])[:-1]
            out.write(prefix + block[:-1].replace(b"\n", b"\n" + prefix) + b"\n")


def import_arrow() -> Any:
    try:
        import pyarrow.csv
        import pyarrow.parquet
    except ImportError as error:
        raise missing_extra("Parquet", "parquet") from error
    return pyarrow


def _schema(arrow: Any, header: Sequence[str]) -> Any:
    clock = arrow.timestamp("ms", "UTC")
    kinds = dict.fromkeys(_TEXT, arrow.string())
    kinds |= {"active": arrow.bool_(), "start_time": clock, "end_time": clock}
    return arrow.schema([(name, kinds.get(name, arrow.float64())) for name in header])


def write_parquet(store: Store, name: str, table: Table) -> None:
    arrow = import_arrow()
    columns = {column: table.column(column) for column in table.header}
    with store.writing(f"{name}.parquet") as out:
        arrow.parquet.write_table(arrow.table(columns, _schema(arrow, table.header)), out)


def write_frames_parquet(store: Store, recordings: Sequence[Input]) -> None:
    arrow = import_arrow()
    schema = _schema(arrow, _FRAME_COLUMNS)
    options = {
        "read_options": arrow.csv.ReadOptions(column_names=Frames._fields),
        "convert_options": arrow.csv.ConvertOptions(column_types=schema),
    }
    with store.writing("frames.parquet") as out, arrow.parquet.ParquetWriter(out, schema) as writer:
        for name, block in _frame_blocks(store, recordings):
            table = arrow.csv.read_csv(io.BytesIO(block), **options)
            writer.write_table(table.add_column(0, "file", arrow.repeat(name, len(table))))


def write_audacity(store: Store, recordings: Sequence[Input], events: Table) -> None:
    """A label track for each recording, in folders that mirror the recordings'."""
    lines: dict[str, list[str]] = {recording.name: [] for recording in recordings}
    for name, start_s, end_s, azimuth_deg, _, class_name, *_ in events.rows:
        label = " ".join([*(class_name or "").split(), f"{round(azimuth_deg) % 360}°"])
        lines[name].append(f"{start_s:.3f}\t{end_s:.3f}\t{label}\n")
    paths = [posixpath.normpath("/" + r.url.replace("://", "/").lstrip("/")) for r in recordings]
    root = posixpath.commonpath(map(posixpath.dirname, paths)) if paths else ""
    for recording, path in zip(recordings, paths, strict=True):
        content = "".join(lines[recording.name]).encode()
        store.write(f"audacity/{posixpath.relpath(path, root)}.txt", content)
