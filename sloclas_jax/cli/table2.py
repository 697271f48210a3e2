"""Trains SLCnet for direction, for class and for both, and shows them beside the paper's Table 2.

Example: sloclas table2 --dataset=sloclas --workdir=runs/table2
"""

import dataclasses
from pathlib import Path

from absl import flags

from sloclas_jax import files
from sloclas_jax.cli import flags as settings_flags
from sloclas_jax.cli.train import open_training_data
from sloclas_jax.errors import require
from sloclas_jax.settings import DataSettings, TrainSettings


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("workdir", "runs/table2", "Holds the three runs.", flag_values=values)
    settings_flags.define(values, DataSettings)
    settings_flags.define(
        values, TrainSettings, without=["doa_weight", "model", "init_from", "noise", "output"]
    )


def run(values: flags.FlagValues) -> None:
    settings, root = settings_flags.read(values, TrainSettings), Path(values.workdir)
    require(settings.split != "none", "Table 2 needs a test part: drop --split=none")
    data, corpus = open_training_data(values)
    require(corpus.classes, f"{corpus.name}: Table 2 needs labels that name classes")

    from sloclas_jax import runs
    from sloclas_jax.evaluation import clips, publishing, table2
    from sloclas_jax.training import job, loop, preparation

    require(
        not (root / runs.DESCRIPTION).exists(), f"{root}: holds a run; choose another --workdir"
    )
    plans = {
        root / column.folder: dataclasses.replace(settings, doa_weight=column.doa_weight)
        for column in table2.COLUMNS
    }
    for workdir, plan in plans.items():
        job.check_workdir(workdir, data, plan)
    with files.claim_folder(root):
        shared, measured = preparation.prepare(corpus, data, settings, root), []
        for workdir, plan in plans.items():
            prepared = dataclasses.replace(
                shared, run=dataclasses.replace(shared.run, settings=plan)
            )
            with files.claim_folder(workdir):
                result = clips.evaluate_prepared(job.train(prepared, workdir), prepared)
                publishing.publish(result, workdir, workdir)
            measured.append(result.metrics())
        histories = [files.read_json(workdir / loop.HISTORY) for workdir in plans]
        print(table2.write_table2(root, measured, histories))
    print(f"Report: {root / 'report.html'}")
