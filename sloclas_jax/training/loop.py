"""The training loop."""

import contextlib
import dataclasses
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax
import tqdm

from sloclas_jax import files, metrics, runs
from sloclas_jax.errors import require
from sloclas_jax.models.slcnet import Outputs, fit_normalisation
from sloclas_jax.training import calibration, checkpoints
from sloclas_jax.training.examples import Examples, Feeder
from sloclas_jax.training.fine_tuning import inherit
from sloclas_jax.training.packing import Packing, pack_epoch
from sloclas_jax.training.step import State, infer, initial_state, make_train_step

HISTORY = "history.json"


def decode(run: runs.Run, outputs: Outputs) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Each clip's azimuth and class index; None for a task that the run did not learn."""
    return (
        np.argmax(outputs.direction, axis=-1).astype(float) if run.gives_direction else None,
        np.argmax(outputs.classes, axis=-1) if run.gives_class else None,
    )


class Trainer:
    """A model, its optimiser and its data. `parts` names clips: train, validation and test."""

    def __init__(self, run: runs.Run, examples: Examples, parts: dict[str, np.ndarray]) -> None:
        self.run, self.examples, self.parts = run, examples, parts
        self.feeder = Feeder(examples)
        self.optimiser = optax.adam(run.settings.learning_rate)
        self.train_step = make_train_step(
            run.model, self.optimiser, doa_weight=run.doa_weight, seed=run.settings.seed
        )

    def initial_state(self, parent: runs.Run | None = None) -> State:
        width, key = self.examples.table.shape[1], jax.random.key(self.run.settings.seed)
        state = initial_state(self.run.model, self.optimiser, width, key)
        if parent:
            return inherit(state, self.run.classes, parent)
        constants = {"normalise": fit_normalisation(*self.examples.moments(self.parts["train"]))}
        return state._replace(fixed={**state.fixed, "constants": constants})

    def packings(self, epoch: int) -> list[Packing]:
        return pack_epoch(
            self.parts["train"],
            self.examples.lengths,
            batch_size=self.run.settings.batch_size,
            devices=self.feeder.device_count,
            random=np.random.default_rng([self.run.settings.seed, epoch]),
        )

    def train_epoch(self, state: State, epoch: int, progress: Any = None) -> tuple[State, float]:
        state, losses = jax.device_put(state, self.feeder.replicated), []
        for packing in self.packings(epoch):
            state, loss = self.train_step(state, self.feeder.batch(packing))
            losses.append(loss)
            if progress is not None:
                progress.update()
        return state, float(np.mean(jax.device_get(losses)))

    def measure(self, state: State) -> dict[str, float]:
        """The metrics of the held-out parts. They are logged, and steer nothing."""
        measured: dict[str, float] = {}
        for part in ("validation", "test"):
            if len(clips := self.parts[part]):
                outputs = infer(self.run.model, state.variables, self.feeder, clips)
                truth = self.examples.azimuth_deg[clips], self.examples.class_index[clips]
                values = metrics.paper_metrics(*decode(self.run, outputs), *truth)
                measured |= {f"{part}/{k}": v for k, v in values.items() if v is not None}
        return measured

    def temperatures(self, state: State) -> dict[str, np.float32]:
        if not len(clips := self.parts["validation"]):
            return calibration.UNFITTED
        return calibration.fit_temperatures(
            infer(self.run.model, state.variables, self.feeder, clips),
            self.examples.azimuth_deg[clips],
            self.examples.class_index[clips],
        )


def fit(trainer: Trainer, workdir: Path, parent: runs.Run | None = None) -> runs.Run:
    """Trains from the last checkpoint to the last epoch, and saves that epoch's weights."""
    import tensorboardX  # Here, so that a `Trainer` also runs where only JAX is installed.

    state, history = checkpoints.restore(workdir, trainer.initial_state(parent))
    epochs, steps = trainer.run.settings.epochs, len(trainer.packings(0))
    log = tensorboardX.SummaryWriter(str(workdir / "tensorboard"), purge_step=len(history) + 1)
    progress = tqdm.tqdm(
        desc="Training",
        total=epochs * steps,
        initial=len(history) * steps,
        unit="step",
        disable=None,
    )
    with contextlib.closing(log), progress:
        for epoch in range(len(history) + 1, epochs + 1):
            state, loss = trainer.train_epoch(state, epoch, progress)
            require(
                np.isfinite(loss),
                f"the loss diverged in epoch {epoch}; lower --learning_rate, in a new --workdir",
            )
            values = {"train/loss": loss, **trainer.measure(state)}
            for name, value in values.items():
                log.add_scalar(name, value, epoch)
            log.flush()
            history.append({"epoch": epoch, **values})
            checkpoints.save(workdir, state, history)
            summary = f"epoch {epoch}/{epochs}, {_summarise(values)}"
            progress.set_postfix_str(summary)
            if progress.disable:
                print(summary, flush=True)

    variables = jax.device_get({**state.variables, "temperature": trainer.temperatures(state)})
    files.write_json(workdir / HISTORY, history)
    runs.save_arrays(workdir / runs.WEIGHTS, variables)
    (workdir / checkpoints.CHECKPOINT).unlink()
    return dataclasses.replace(trainer.run, variables=variables)


def _summarise(values: dict[str, float]) -> str:
    formats = {
        "train/loss": "loss {:.5f}",
        "validation/mae_deg": "validation error {:.1f}°",
        "validation/class_accuracy": "class {:.0%}",
    }
    return ", ".join(form.format(values[name]) for name, form in formats.items() if name in values)
