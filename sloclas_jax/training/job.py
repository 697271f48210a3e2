"""Training into a run folder, which is never overwritten, nor resumed with other settings."""

from pathlib import Path

from sloclas_jax import files, runs
from sloclas_jax.errors import require
from sloclas_jax.settings import DataSettings, TrainSettings, differences
from sloclas_jax.training import hosts, loop, roster
from sloclas_jax.training.checkpoints import CHECKPOINT
from sloclas_jax.training.preparation import Prepared

_ADVICE = "choose another --workdir, or delete this one"


def check_workdir(workdir: Path, data: DataSettings, settings: TrainSettings) -> runs.Run | None:
    """The run that these settings began in the folder; None if it is free for a new one."""
    if not (workdir / runs.DESCRIPTION).exists():
        require(files.is_empty(workdir), f"{workdir}: holds files, but no run; {_ADVICE}")
        return None
    saved = runs.load_description(workdir)
    changed = differences(saved.settings, settings) + differences(saved.data, data)
    require(not changed, f"{workdir}: holds another run ({'; '.join(changed)}); {_ADVICE}")
    return saved


def train(prepared: Prepared, workdir: Path) -> runs.Run:
    """Trains, resumes or just loads the run. The caller has claimed the folder."""
    run = prepared.run
    hosts.copy_from_writer(workdir, [runs.DESCRIPTION, runs.WEIGHTS, CHECKPOINT])
    if saved := check_workdir(workdir, run.data, run.settings):
        require(
            saved.trained_on.digest == run.trained_on.digest,
            f"{workdir}: {run.trained_on.name} has changed since this run began; {_ADVICE}",
        )
        if (workdir / runs.WEIGHTS).exists():
            print(f"{workdir} is already trained.")
            return runs.load_run(workdir)
        print(f"Resuming {workdir}.")
    runs.save_description(workdir, run)
    roster.save_roster(workdir, roster.roster_of(prepared))
    parts = {part: prepared.split.indices(part) for part in ("train", "validation", "test")}
    counts = ", ".join(f"{len(clips)} {part}" for part, clips in parts.items())
    print(f"Split: {prepared.split.name} ({counts} clips).", flush=True)
    sources = [clip.source or clip.path for clip in prepared.corpus.clips]
    trainer = loop.Trainer(run, prepared.examples, parts, prepared.noises, sources)
    return loop.fit(trainer, workdir, prepared.parent)
