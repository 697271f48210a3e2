"""Trains a model, then evaluates it. The same command again resumes.

Example: sloclas train --corpus=studio --lambda=0.99 --workdir=runs/studio
"""

import contextlib
import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any

from absl import flags

from sloclas_jax import files
from sloclas_jax.cli import flags as settings_flags
from sloclas_jax.cli.memory import keep_freed_memory
from sloclas_jax.settings import DEFAULT_WORKDIR, DataSettings, HostSettings, TrainSettings

if TYPE_CHECKING:
    from sloclas_jax.corpus.clips import Corpus


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("workdir", DEFAULT_WORKDIR, "The run folder.", flag_values=values)
    settings_flags.define(values, DataSettings)
    settings_flags.define(values, TrainSettings)
    settings_flags.define(values, HostSettings)


def open_training_data(values: flags.FlagValues) -> tuple[DataSettings, "Corpus"]:
    """Opens the data that the flags name, and says which it is."""
    from sloclas_jax.corpus import selection

    data = selection.resolve(settings_flags.read(values, DataSettings))
    corpus = selection.open_data(data)
    if data.corpus or data.dataset:
        print(f"Training on {corpus.name}: {len(corpus.clips)} clips.", flush=True)
    else:
        print(
            f"Training on a small simulated corpus of {len(corpus.clips)} clips, not on SLoClas:"
            f" no {selection.DEFAULT_DATASET} dataset is built, and no --corpus is given.",
            flush=True,
        )
    return data, corpus


def read_settings(values: flags.FlagValues) -> TrainSettings:
    settings = settings_flags.read(values, TrainSettings)
    paths = {name: getattr(settings, name) for name in ("init_from", "noise")}
    resolved: dict[str, Any] = {name: str(Path(p).resolve()) for name, p in paths.items() if p}
    return dataclasses.replace(settings, **resolved)


def run(values: flags.FlagValues) -> None:
    settings, processes = read_settings(values), settings_flags.read(values, HostSettings)
    keep_freed_memory()

    from sloclas_jax.evaluation import clips, publishing
    from sloclas_jax.training import hosts, job, preparation

    hosts.join(processes)
    with contextlib.ExitStack() as stack:
        workdir = stack.enter_context(hosts.own_folder(Path(values.workdir)))
        data, corpus = hosts.together(lambda: open_training_data(values))
        hosts.together(lambda: job.check_workdir(workdir, data, settings))
        hosts.together(lambda: stack.enter_context(files.claim_folder(workdir)))
        prepared = preparation.prepare(corpus, data, settings, workdir)
        result = clips.evaluate_prepared(job.train(prepared, workdir), prepared)
        if hosts.is_writer():
            print(publishing.publish(result, workdir, workdir))
