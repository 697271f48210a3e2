"""`clips.csv` in a run folder: which clips went into which part."""

from pathlib import Path
from typing import NamedTuple

from sloclas_jax import tables
from sloclas_jax.corpus.clips import Clip, digest_of
from sloclas_jax.training.preparation import Prepared

ROSTER = "clips.csv"


class Entry(NamedTuple):
    path: str
    part: str
    source: str | None
    digest: str
    labels: str = ""

    @property
    def was_trained_on(self) -> bool:
        return self.part in ("train", "inherited")


def labels_digest(clip: Clip) -> str:
    return digest_of(clip.azimuth_deg, clip.class_name)


def roster_of(prepared: Prepared) -> list[Entry]:
    """Its own clips, after those that the run it started from had trained on."""
    parent = prepared.run.settings.init_from
    earlier = load_roster(Path(parent)) if parent else []
    columns = prepared.corpus.clips, prepared.split.parts, prepared.digests
    return [entry._replace(part="inherited") for entry in earlier if entry.was_trained_on] + [
        Entry(clip.path, str(part), clip.source, digest, labels_digest(clip))
        for clip, part, digest in zip(*columns, strict=True)
    ]


def save_roster(workdir: Path, roster: list[Entry]) -> None:
    tables.write_table(workdir / ROSTER, Entry._fields, roster)


def load_roster(workdir: Path) -> list[Entry]:
    return [
        Entry(
            row.text("path") or "",
            row.cells["part"],
            row.text("source"),
            row.cells["digest"],
            row.cells["labels"],
        )
        for row in tables.read_table(
            workdir / ROSTER, required=["path", "part", "digest", "labels"]
        )
    ]
