"""What `segment` does: takes in, a corpus out."""

import dataclasses
import itertools
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tqdm

from sloclas_jax import files, pages, parallel, tables
from sloclas_jax.audio.samples import Audio
from sloclas_jax.corpus import folder
from sloclas_jax.corpus.campaign import playback, takes
from sloclas_jax.corpus.campaign.alignment import Aligner
from sloclas_jax.corpus.campaign.cutting import Cut, Energy
from sloclas_jax.corpus.clips import Clip, digest_of
from sloclas_jax.errors import InputError, require
from sloclas_jax.settings import TakeSettings

RECIPE, PLOT = "segmentation.json", "cuts.html"
_LONGEST_S, _PLOTTED_POINTS = 2.0, 1500


class Segmented(NamedTuple):
    """One take's outcome. `status` is ok, partial or left out."""

    take: takes.Take
    status: str
    message: str
    clips: dict[Clip, Cut]
    drift_ppm: float | None = None
    outline: np.ndarray = np.zeros((2, 0))


def _spans(numbers: list[int]) -> str:
    """
    >>> _spans([1, 2, 3, 7])
    '1-3, 7'
    """
    runs = [list(run) for _, run in itertools.groupby(enumerate(numbers), lambda p: p[1] - p[0])]
    return ", ".join("-".join(dict.fromkeys([str(r[0][1]), str(r[-1][1])])) for r in runs)


def _by_cues(
    take: takes.Take, name: str, audio: Audio, energy: Energy, aligner: Aligner
) -> Segmented:
    lines, clips, missing = aligner.align(audio), {}, []
    ends_s = [cue.start_s for cue in aligner.cues[1:]] + [np.inf]
    for number, (cue, next_s) in enumerate(zip(aligner.cues, ends_s, strict=True)):
        if cue.kind != playback.SOUND:
            continue
        if line := lines.get(number):
            clip = Clip(f"{name}/{number:04d}.wav", take.azimuth_deg, *cue[3:])
            clips[clip] = energy.refine(Cut(line(cue.start_s), line(cue.end_s)), line(next_s))
        else:
            missing.append(number)
    if not clips:
        return Segmented(take, "left out", "it does not align with the playback file", {})
    drift_ppm = round(1e6 * float(np.median([line.drift for line in lines.values()])), 1)
    message = f"it lacks sounds {_spans(missing)}, or they are cut short" if missing else ""
    return Segmented(take, "partial" if missing else "ok", message, clips, drift_ppm)


def _by_energy(take: takes.Take, name: str, energy: Energy) -> Segmented:
    clips = {
        Clip(f"{name}/{number:04d}.wav", take.azimuth_deg, take.class_name, f"{name}/{number}"): cut
        for number, cut in enumerate(energy.sounds(_LONGEST_S), start=1)
    }
    if not clips:
        return Segmented(take, "left out", "no sound stands out from its background", {})
    return Segmented(take, "ok", "", clips)


def _segment(
    take: takes.Take, name: str, reader: takes.Reader, aligner: Aligner | None, out: Path
) -> Segmented:
    try:
        audio, faults = reader.read(take)
    except InputError as error:
        return Segmented(take, "left out", str(error).removeprefix(f"{take.path}: "), {})
    energy = Energy(audio)
    done = (
        _by_cues(take, name, audio, energy, aligner) if aligner else _by_energy(take, name, energy)
    )
    for clip, cut in done.clips.items():
        start, stop = (round(s * audio.sample_rate) for s in cut)
        folder.write_wav(out / clip.path, audio._replace(samples=audio.samples[start:stop]))
    starts = np.arange(0, len(energy.level_db), len(energy.level_db) // _PLOTTED_POINTS + 1)
    outline = np.array([starts * energy.step_s, np.maximum.reduceat(energy.level_db, starts)])
    return done._replace(message="; ".join(filter(None, [done.message, *faults])), outline=outline)


def _plot(done: Segmented) -> pages.Section:
    with pages.chart(height=1.3) as chart:
        axes = chart.figure.subplots()
        spans = [(start_s, end_s - start_s) for start_s, end_s in done.clips.values()]
        axes.broken_barh(
            spans, (0, done.outline[1].max(initial=1)), color=pages.COLOURS[2], alpha=0.25, lw=0
        )
        axes.plot(*done.outline, lw=0.5)
        axes.set(xlabel="Time (s)", ylabel="dB", xmargin=0)
    title = (
        f"{done.take.path.name}: {done.take.azimuth_deg:g}°, {len(done.clips)} clips, {done.status}"
    )
    return pages.Section(title, done.message, chart.svg)


def _write_tables(results: list[Segmented], out: Path) -> None:
    cuts = [
        (clip.path, done.take.path, *np.round(cut, 5).tolist())
        for done in results
        for clip, cut in done.clips.items()
    ]
    tables.write_table(
        out / "cuts.csv",
        ["path", "take", "start_s", "end_s"],
        ([path, str(take), *rest] for path, take, *rest in cuts),
    )
    rows = (
        [str(d.take.path), d.take.azimuth_deg, d.status, len(d.clips), d.drift_ppm, d.message]
        for d in results
    )
    tables.write_table(
        out / "takes.csv", ["take", "azimuth_deg", "status", "clips", "drift_ppm", "message"], rows
    )
    page = pages.render_page(
        title="Cuts",
        subtitle="Each take's level above its floor, with its clips in green.",
        sections=list(map(_plot, results)),
    )
    files.write_bytes(out / PLOT, page)


def segment(campaign: Path, out: Path, settings: TakeSettings) -> list[Segmented]:
    """The labels come last, so a part is never a corpus."""
    found = takes.find_takes(campaign)
    has_cues = (campaign / playback.CUES).exists()
    require(
        has_cues
        or not (
            (campaign / playback.PLAYBACK).exists() or takes.read_plan(campaign).get("playback")
        ),
        f"{campaign}: has lost its {playback.CUES}",
    )
    aligner = Aligner(playback.load(campaign)) if has_cues else None
    require(
        not aligner or any(cue.kind == playback.SOUND for cue in aligner.cues),
        f"{campaign}: played only the sweep, so has no clips; `sloclas responses` takes it",
    )
    reader = takes.Reader(campaign, settings.array, settings.channels)
    names = [
        f"{n:03d}_{re.sub(r'[^0-9A-Za-z.-]', '_', take.path.stem)[:60]}"
        for n, take in enumerate(found)
    ]
    with files.claim_folder(out):
        takes.start_output(
            out,
            found,
            RECIPE,
            {**dataclasses.asdict(settings), "cues": digest_of(aligner and aligner.cues)},
        )
        work = parallel.ordered_map(
            lambda each: _segment(*each, reader, aligner, out),
            zip(found, names, strict=True),
            threads=min(parallel.core_count(), 4),
        )
        results = list(tqdm.tqdm(work, "Cutting", len(found), unit="take", disable=None))
        clips = [clip for done in results for clip in done.clips]
        require(clips, f"no take gave a clip. {results[0].take.path}: {results[0].message}")
        _write_tables(results, out)
        folder.write_description(out, clips, reader.array)
    return results
