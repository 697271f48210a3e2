"""Scores a run on its held-out clips, or on all of another corpus.

With --array and no --workdir, it scores the training-free localiser. On a corpus with tracks, it
compares the raw estimates, the moving average, the filter and the smoother.

Example: sloclas eval --workdir=runs/studio --corpus=other_room --out=results/other_room
"""

from pathlib import Path

from absl import flags

from sloclas_jax import files
from sloclas_jax.cli import flags as settings_flags
from sloclas_jax.errors import require
from sloclas_jax.settings import DEFAULT_WORKDIR, DataSettings, FilterSettings, ScoreSettings


def define_flags(values: flags.FlagValues) -> None:
    settings_flags.define(
        values, ScoreSettings, without=["array", "channels", "max_gap_s", "frames"]
    )
    settings_flags.define(values, DataSettings)
    flags.DEFINE_string(
        "test_fold", None, "Score only this fold of the corpus.", flag_values=values
    )
    flags.DEFINE_string(
        "out",
        None,
        "Where results go. Default: the run folder, or eval/NAME in it for another corpus.",
        flag_values=values,
    )
    settings_flags.define(values, FilterSettings)


def run(values: flags.FlagValues) -> None:
    data = settings_flags.read(values, DataSettings)
    workdir = None if data.array and not values.workdir else Path(values.workdir or DEFAULT_WORKDIR)
    if data.corpus or data.dataset:
        print(_score_corpus(values, data, workdir))
        return
    require(
        not (data.channels or data.data_dir or values.test_fold) and workdir,
        "--channels, --data_dir, --test_fold and --array alone need --corpus or --dataset",
    )
    print(_score_held_out(data, Path(workdir or ""), values.out))


def _score_held_out(data: DataSettings, workdir: Path, out_flag: str | None) -> str:
    from sloclas_jax import runs
    from sloclas_jax.evaluation import clips, publishing
    from sloclas_jax.geometry import load_array

    trained, out = runs.load_run(workdir), Path(out_flag or workdir)
    trained.check_array(load_array(data.array) if data.array else None, where=data.array)
    require(
        not (out / runs.DESCRIPTION).exists() or out.samefile(workdir),
        f"{out}: holds another run; choose another --out",
    )
    with files.claim_folder(out):
        return publishing.publish(clips.evaluate_held_out(trained, workdir, out), out, workdir)


def _score_corpus(values: flags.FlagValues, data: DataSettings, workdir: Path | None) -> str:
    from sloclas_jax import runs
    from sloclas_jax.corpus import selection, splits
    from sloclas_jax.evaluation import clips, localiser, publishing, tracks
    from sloclas_jax.scoring.method import load_method

    trained = runs.load_run(workdir) if workdir else None
    data = selection.resolve(data)
    corpus, split = (
        selection.open_data(data, trained.layout if trained else None),
        "none (every clip)",
    )
    if trained:
        trained.check_array(corpus.array, where=data.array or f"the array of {corpus.name}")
    if values.test_fold:
        corpus = corpus.subset(splits.fold_indices(corpus, values.test_fold))
        split = f"fold {values.test_fold}"
    name = Path(data.corpus or data.dataset or "").name
    name += f"_fold{values.test_fold}" if values.test_fold else ""
    out = Path(values.out or (workdir or Path("runs/localiser")) / "eval" / name)
    require(not (out / runs.DESCRIPTION).exists(), f"{out}: holds a run; choose another --out")
    with files.claim_folder(out):
        if any(clip.track for clip in corpus.clips):
            settings = settings_flags.read(values, ScoreSettings)
            method = load_method(settings, settings_flags.read(values, FilterSettings), trained)
            return tracks.evaluate_tracks(method, corpus, split=split, out=out)
        if trained and workdir:
            result = clips.evaluate_corpus(
                trained, workdir, corpus, channels=data.channels, split=split, scratch=out
            )
        else:
            assert corpus.array is not None
            result = localiser.evaluate_localiser(
                corpus.array, corpus, channels=data.channels, split=split
            )
        return publishing.publish(result, out, workdir)
