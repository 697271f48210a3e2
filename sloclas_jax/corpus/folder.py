"""A corpus as a folder with `labels.csv`: reading one, and writing one."""

import io
import math
import os
import sys
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import soundfile
import tqdm

from sloclas_jax import files, parallel, tables
from sloclas_jax.audio.reading import read_audio
from sloclas_jax.audio.samples import Audio
from sloclas_jax.corpus.clips import Clip, Corpus, digest_of, file_states
from sloclas_jax.errors import require
from sloclas_jax.geometry import MicArray, load_array
from sloclas_jax.settings import MAX_CLASSES, MAX_CLIP_S

LABELS = "labels.csv"
ARRAY = "array.json"
SIMULATION = "simulation.json"
_SUBTYPES = {"int16": "PCM_16", "int32": "PCM_32"}
_COLUMNS = {
    "path": "path",
    "azimuth_deg": "azimuth_deg",
    "class": "class_name",
    "source": "source",
    "fold": "fold",
    "track": "track",
}


def file_named_in(row: tables.Row, column: str, folder: Path) -> str:
    """A cell's path, with forward slashes. The file must exist."""
    path = (row.text(column) or "").replace("\\", "/")
    path = PurePosixPath(path).as_posix()
    require(os.path.isfile(folder / path), f"{row.where}: no such file: {folder / path}")
    return path


def read_azimuths(rows: Sequence[tables.Row], column: str = "azimuth_deg") -> list[float]:
    """A column of angles, brought into [0, 360)."""
    angles = [row.number(column) for row in rows]
    for row, angle in zip(rows, angles, strict=True):
        require(abs(angle) <= 720, f"{row.where}: {column} is {angle:g}, which is not an azimuth")
    require(
        len(set(angles)) < 3
        or max(map(abs, angles)) > 2 * math.pi + 0.01
        or all(angle % 0.5 == 0 for angle in angles)
        or any("°" in row.cells[column] for row in rows),
        f"{rows[0].where}: every {column} is within 6.3 of zero; are they radians? Give degrees,"
        " or if they are degrees, write ° after one",
    )
    return [angle % 360 for angle in angles]


def read_labels(table: Path) -> list[Clip]:
    rows = tables.read_table(table, required=["path", "azimuth_deg"])
    if unused := [name for name in rows[0].cells if name and name not in _COLUMNS]:
        print(f"{table}: passing over the column(s) {', '.join(unused)}.", file=sys.stderr)
    clips: dict[str, Clip] = {}
    for row, azimuth_deg in zip(rows, read_azimuths(rows), strict=True):
        path = file_named_in(row, "path", table.parent)
        require(path not in clips, f"{row.where}: {path} is listed twice")
        track = file_named_in(row, "track", table.parent) if row.cells.get("track") else None
        clips[path] = Clip(
            path, azimuth_deg, row.label("class"), row.text("source"), row.label("fold"), track
        )
    classes = {clip.class_name for clip in clips.values()}
    require(
        len(classes) <= MAX_CLASSES,
        f"{table}: names {len(classes)} classes, over the limit of {MAX_CLASSES}",
    )
    return list(clips.values())


def open_folder(table: Path) -> Corpus:
    """The corpus that a labels file describes."""
    folder, clips = table.parent, read_labels(table)
    array = load_array(folder / ARRAY) if (folder / ARRAY).exists() else None
    moving = {clip.path for clip in clips if clip.track}
    return Corpus(
        name=str(folder),
        clips=clips,
        read=lambda path: read_audio(folder / path, math.inf if path in moving else MAX_CLIP_S),
        stamp=lambda: digest_of(clips, array, file_states(folder / clip.path for clip in clips)),
        array=array,
        folder=folder,
        simulated=(folder / SIMULATION).exists(),
    )


def write_wav(path: Path, audio: Audio) -> None:
    """In the samples' own precision."""
    encoded, subtype = io.BytesIO(), _SUBTYPES.get(audio.samples.dtype.name, "FLOAT")
    soundfile.write(encoded, audio.samples, audio.sample_rate, subtype, format="WAV")
    files.write_bytes(path, encoded.getvalue())


def write_labels(folder: Path, clips: Sequence[Clip]) -> None:
    columns = {
        column: field
        for column, field in _COLUMNS.items()
        if any(getattr(clip, field) is not None for clip in clips)
    }
    rows = ([getattr(clip, field) for field in columns.values()] for clip in clips)
    tables.write_table(folder / LABELS, list(columns), rows)


def write_description(folder: Path, clips: Sequence[Clip], array: MicArray | None) -> None:
    """The last step in writing a corpus."""
    if array:
        files.write_json(folder / ARRAY, array.to_json())
    write_labels(folder, clips)


def start_rendering(folder: Path, record: str, recipe: dict[str, Any]) -> None:
    """Records the recipe in a folder that is empty, or holds a rendering of the same recipe."""
    stamp = digest_of(recipe)
    require(
        files.is_empty(folder, but=record)
        or ((folder / record).exists() and files.read_json(folder / record).get("stamp") == stamp),
        f"{folder}: already holds other files; choose another --out, or delete it",
    )
    files.write_json(folder / record, {**recipe, "stamp": stamp})


def write_corpus(corpus: Corpus, folder: Path) -> None:
    """Writes every clip, on all cores. The labels come last, so a part is never a corpus."""

    def write(clip: Clip) -> None:
        write_wav(folder / clip.path, corpus.read(clip.path))

    written = parallel.ordered_map(write, corpus.clips)
    for _ in tqdm.tqdm(written, "Rendering", len(corpus.clips), unit="clip", disable=None):
        pass
    write_description(folder, corpus.clips, corpus.array)
