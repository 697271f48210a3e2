"""Scores a run on its held-out clips, or on all of another corpus.

Example: sloclas eval --workdir=runs/studio --corpus=other_room --out=results/other_room
"""

from pathlib import Path

from absl import flags

from sloclas_jax import files
from sloclas_jax.cli import flags as settings_flags
from sloclas_jax.errors import require
from sloclas_jax.settings import DEFAULT_WORKDIR, DataSettings


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("workdir", DEFAULT_WORKDIR, "The run folder.", flag_values=values)
    settings_flags.define(values, DataSettings)
    flags.DEFINE_string(
        "test_fold", None, "Score only this fold of the corpus.", flag_values=values
    )
    flags.DEFINE_string(
        "out",
        None,
        "Where the results go. Default: the run folder, or eval/NAME in it for another corpus.",
        flag_values=values,
    )


def run(values: flags.FlagValues) -> None:
    from sloclas_jax import runs
    from sloclas_jax.corpus import selection, splits
    from sloclas_jax.evaluation import clips, publishing
    from sloclas_jax.geometry import load_array

    data, workdir = settings_flags.read(values, DataSettings), Path(values.workdir)
    trained = runs.load_run(workdir)
    if data.array:
        trained.check_array(load_array(data.array), where=data.array)
    if not (data.corpus or data.dataset):
        require(
            not (data.channels or data.data_dir or values.test_fold),
            "--channels, --data_dir and --test_fold need --corpus or --dataset",
        )
        out = Path(values.out or workdir)
        with files.claim_folder(out):
            print(publishing.publish(clips.evaluate_held_out(trained, workdir, out), out, workdir))
        return

    data = selection.resolve(data)
    corpus, split = selection.open_data(data), "none (every clip)"
    trained.check_array(corpus.array, where=f"the array of {corpus.name}")
    if values.test_fold:
        corpus = corpus.subset(splits.fold_indices(corpus, values.test_fold))
        split = f"fold {values.test_fold}"
    out = Path(values.out or workdir / "eval" / Path(data.corpus or data.dataset or "").name)
    require(
        not (out / runs.DESCRIPTION).exists(),
        f"{out}: holds a run and its own results; choose another --out",
    )
    with files.claim_folder(out):
        result = clips.evaluate_corpus(
            trained, workdir, corpus, channels=data.channels, split=split, scratch=out
        )
        print(publishing.publish(result, out, workdir))
