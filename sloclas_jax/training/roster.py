"""`clips.csv` in a run folder: which clips went into which part."""

from pathlib import Path
from typing import NamedTuple

from sloclas_jax import tables
from sloclas_jax.training.preparation import Prepared

ROSTER = "clips.csv"


class Entry(NamedTuple):
    path: str
    part: str
    source: str | None
    digest: str


def roster_of(prepared: Prepared) -> list[Entry]:
    columns = prepared.corpus.clips, prepared.split.parts, prepared.digests
    return [
        Entry(clip.path, str(part), clip.source, digest)
        for clip, part, digest in zip(*columns, strict=True)
    ]


def save_roster(workdir: Path, roster: list[Entry]) -> None:
    tables.write_table(workdir / ROSTER, Entry._fields, roster)


def load_roster(workdir: Path) -> list[Entry]:
    return [
        Entry(row.text("path") or "", row.cells["part"], row.text("source"), row.cells["digest"])
        for row in tables.read_table(workdir / ROSTER, required=["path", "part", "digest"])
    ]
