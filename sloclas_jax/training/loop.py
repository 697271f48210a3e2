"""The training loop."""

import contextlib
import dataclasses
import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import tqdm

from sloclas_jax import files, metrics, runs
from sloclas_jax.errors import require
from sloclas_jax.models.base import Outputs
from sloclas_jax.training import calibration, checkpoints, hosts
from sloclas_jax.training.calibration import Heard
from sloclas_jax.training.examples import Batch, Examples, Feeder
from sloclas_jax.training.fine_tuning import inherit
from sloclas_jax.training.packing import Packing, pack_epoch
from sloclas_jax.training.recipes import RECIPES
from sloclas_jax.training.step import State, apply, infer, initial_state, make_train_step

HISTORY = "history.json"
_NOVELTY_CLIPS, _NOVELTY_EPOCHS = 4000, 8


def decode(run: runs.Run, outputs: Outputs) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Each clip's azimuth and class index; None for a task that the run did not learn."""
    return (
        run.model.azimuth_deg(np.asarray(outputs.direction)) if run.gives_direction else None,
        np.argmax(outputs.classes, axis=-1) if run.gives_class else None,
    )


class Trainer:
    """A model, its optimiser and its data. `parts` names clips: train, validation and test.

    `noises` are recordings to augment with, and `sources` name each clip's original sound.
    """

    def __init__(
        self,
        run: runs.Run,
        examples: Examples,
        parts: dict[str, np.ndarray],
        noises: Sequence[np.ndarray] = (),
        sources: Sequence[str] = (),
    ) -> None:
        self.run, self.examples, self.parts = run, examples, parts
        self.feeder, self.sources = Feeder(examples), np.array(sources)
        self.recipe = RECIPES[run.settings.model](run, self.feeder, noises)
        self.optimiser = self.recipe.optimiser(run.settings.epochs * len(self.packings(0)))
        self.train_step = make_train_step(
            run.model, self.optimiser, self.recipe.loss, seed=run.settings.seed
        )

    def initial_state(self, parent: runs.Run | None = None) -> State:
        row, key = self.examples.table[0], jax.random.key(self.run.settings.seed)
        state = initial_state(self.run.model, self.optimiser, row, key)
        constants = self.recipe.constants(self.parts["train"])
        state = state._replace(fixed={**state.fixed, "constants": constants})
        return inherit(state, self.run.classes, parent) if parent else state

    def packings(self, epoch: int) -> list[Packing]:
        return pack_epoch(
            self.parts["train"],
            self.examples.lengths,
            batch_size=self.run.settings.batch_size,
            devices=self.feeder.device_count,
            random=np.random.default_rng([self.run.settings.seed, epoch]),
        )

    def batches(self, epoch: int, *, blend: bool = True) -> Iterator[Batch]:
        def prepare(numbered: tuple[int, Packing]) -> Batch:
            key = np.array([self.run.settings.seed, (epoch << 20) + numbered[0]], np.uint32)
            return self.recipe.augment(self.feeder.batch(numbered[1]), key, blend=blend)

        spread = self.feeder.map if self.run.model.keeps_audio else map
        return spread(prepare, enumerate(self.packings(epoch)))

    def train_epoch(self, state: State, epoch: int, progress: Any = None) -> tuple[State, float]:
        state, losses = self.feeder.put(state, self.feeder.replicated), []
        for batch in self.batches(epoch):
            state, loss = self.train_step(state, batch)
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
                values = metrics.paper_metrics(*decode(self.run, outputs), *truth, self.run.hearing)
                measured |= {f"{part}/{k}": v for k, v in values.items() if v is not None}
        return measured

    def calibrate(self, state: State) -> dict[str, Any]:
        model, examples, clips = self.run.model, self.examples, self.parts["validation"]
        fitted: dict[str, Any] = {name: np.float32(t) for name, t in model.temperatures.items()}
        validation = None
        if len(clips):
            outputs = infer(model, state.variables, self.feeder, clips)
            validation = Heard(outputs, examples.azimuth_deg[clips], examples.class_index[clips])
            sounds = len(set(self.sources[clips])) if len(self.sources) else len(clips)
            fitted |= calibration.fit_temperatures(model.temperatures, validation, sounds)
        if model.robust and self.run.gives_class:
            fitted["novelty"] = calibration.fit_novelty(self._hear_augmented(state), validation)
        return fitted

    def _hear_augmented(self, state: State) -> Heard:
        """A known class in noise, or at another pitch, is still that class."""
        steps = math.ceil(_NOVELTY_CLIPS / self.run.settings.batch_size)
        epochs = (self.batches(epoch, blend=False) for epoch in range(1, _NOVELTY_EPOCHS + 1))
        parts = []
        for batch in itertools.islice(itertools.chain.from_iterable(epochs), steps):
            outputs = apply(self.run.model, state.variables, batch)
            heard, real = self.feeder.get(
                (Heard(outputs, batch.azimuth_deg, batch.class_index), batch.real)
            )
            parts.append(jax.tree.map(operator.itemgetter(real), heard))
        return jax.tree.map(lambda *rows: np.concatenate(rows), *parts)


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
        disable=None if hosts.is_writer() else True,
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

    variables = jax.device_get({**state.variables, "calibration": trainer.calibrate(state)})
    files.write_json(workdir / HISTORY, history)
    run = dataclasses.replace(trainer.run, variables=variables)
    runs.save_weights(workdir, run)
    (workdir / checkpoints.CHECKPOINT).unlink()
    return run


def _summarise(values: dict[str, float]) -> str:
    formats = {
        "train/loss": "loss {:.5f}",
        "validation/mae_deg": "validation error {:.1f}°",
        "validation/side_accuracy": "validation side {:.1%}",
        "validation/class_accuracy": "class {:.0%}",
    }
    return ", ".join(form.format(values[name]) for name, form in formats.items() if name in values)
