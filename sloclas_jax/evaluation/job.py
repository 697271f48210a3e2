"""What `eval` does: chooses the clips and the method, and writes the results."""

import dataclasses
from pathlib import Path
from typing import NamedTuple

from sloclas_jax import files, runs
from sloclas_jax.corpus import selection, splits
from sloclas_jax.corpus.clips import Corpus
from sloclas_jax.errors import InputError, require
from sloclas_jax.evaluation import clips, localiser, noise_study, publishing, tracks
from sloclas_jax.evaluation.results import Result
from sloclas_jax.geometry import load_array
from sloclas_jax.scoring.method import load_method
from sloclas_jax.settings import DataSettings, FilterSettings, NoiseStudySettings, ScoreSettings


class Request(NamedTuple):
    """With no `workdir`, the training-free localiser is scored."""

    workdir: Path | None
    data: DataSettings
    test_fold: str | None
    out: Path | None
    study: NoiseStudySettings
    filter: FilterSettings


def evaluate(request: Request) -> str:
    """Gives a summary for the terminal."""
    if request.data.corpus or request.data.dataset:
        return _evaluate_corpus(request)
    if not request.workdir or request.data.channels or request.data.data_dir or request.test_fold:
        raise InputError(
            "--channels, --data_dir, --test_fold and --array alone need --corpus or --dataset"
        )
    return _evaluate_held_out(request, request.workdir)


def _evaluate_held_out(request: Request, workdir: Path) -> str:
    run, out, array = runs.load_run(workdir), request.out or workdir, request.data.array
    run.check_array(load_array(array) if array else None, where=array)
    require(
        not (out / runs.DESCRIPTION).exists() or out.samefile(workdir),
        f"{out}: holds another run; choose another --out",
    )
    corpus = clips.open_held_out(run, workdir)
    with files.claim_folder(out):
        return _publish(
            request, run, corpus, clips.evaluate_held_out(run, workdir, corpus, out), out
        )


def _evaluate_corpus(request: Request) -> str:
    workdir, data, fold = request.workdir, selection.resolve(request.data), request.test_fold
    run = runs.load_run(workdir) if workdir else None
    corpus = selection.open_data(data, run.layout if run else None)
    if run:
        run.check_array(corpus.array, where=data.array or f"the array of {corpus.name}")
    name, split = Path(data.corpus or data.dataset or "").name, "none (every clip)"
    if fold:
        corpus = corpus.subset(splits.fold_indices(corpus, fold))
        name, split = f"{name}_fold{fold}", f"fold {fold}"
    out = request.out or (workdir or Path("runs/localiser")) / "eval" / name
    require(not (out / runs.DESCRIPTION).exists(), f"{out}: holds a run; choose another --out")
    with files.claim_folder(out):
        if any(clip.track for clip in corpus.clips):
            require(not request.study.noise, f"{corpus.name}: --noise needs still sources")
            method = load_method(
                ScoreSettings(array=data.array, channels=data.channels), request.filter, run
            )
            return tracks.evaluate_tracks(method, corpus, split=split, out=out)
        if run and workdir:
            result = clips.evaluate_corpus(
                run, workdir, corpus, channels=data.channels, split=split, scratch=out
            )
        else:
            assert corpus.array is not None
            result = localiser.evaluate_localiser(
                corpus.array, corpus, channels=data.channels, split=split
            )
        return _publish(request, run, corpus, result, out)


def _publish(
    request: Request, run: runs.Run | None, corpus: Corpus, result: Result, out: Path
) -> str:
    if request.study.noise:
        study = noise_study.study_noise(run, corpus, request.data.channels, request.study, out)
        result = dataclasses.replace(result, about={**result.about, "noise_study": study})
    return publishing.publish(result, out, request.workdir)
