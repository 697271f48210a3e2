"""What differs between the models' trainings: the loss, the optimiser and the augmentation."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from sloclas_jax import runs
from sloclas_jax.geometry import AZIMUTH_BINS
from sloclas_jax.models.base import Outputs
from sloclas_jax.models.bearing import shape_of
from sloclas_jax.models.slcnet import fit_normalisation
from sloclas_jax.training import augmentation, losses, tapes
from sloclas_jax.training.dice import Dice
from sloclas_jax.training.examples import Batch, Feeder
from sloclas_jax.training.noise_bank import make_noises
from sloclas_jax.training.packing import Packing, pack_in_order
from sloclas_jax.training.symmetries import find_symmetries
from sloclas_jax.training.templates import fit_templates
from sloclas_jax.training.window_draws import draw_windows

_TEMPLATE_CLIPS = 4000
_WARM_UP_SHARE, _WEIGHT_DECAY = 0.05, 0.05


@dataclasses.dataclass
class Recipe:
    """The paper's. `noises` are recordings for a recipe that augments."""

    run: runs.Run
    feeder: Feeder
    noises: Sequence[np.ndarray] = ()

    def optimiser(self, steps: int) -> optax.GradientTransformation:
        return optax.adam(self.run.settings.learning_rate)

    def constants(self, clips: np.ndarray) -> dict[str, Any]:
        """The model's variables that are measured on the training clips."""
        return {"normalise": fit_normalisation(*self.feeder.examples.moments(clips))}

    def augment(self, batch: Batch, key: np.ndarray, *, blend: bool = True) -> Batch:
        """Without `blend`, each clip stays one sound of its own class."""
        return batch

    def loss(self, outputs: Outputs, batch: Batch) -> jax.Array:
        return losses.multitask_loss(
            outputs, batch.azimuth_deg, batch.class_index, doa_weight=self.run.doa_weight
        )


class _Annealed(Recipe):
    def optimiser(self, steps: int) -> optax.GradientTransformation:
        rate = optax.warmup_cosine_decay_schedule(
            0, self.run.settings.learning_rate, int(_WARM_UP_SHARE * steps), steps
        )
        return optax.adamw(rate, b2=0.99, weight_decay=_WEIGHT_DECAY)


class WindowRecipe(_Annealed):
    def constants(self, clips: np.ndarray) -> dict[str, Any]:
        return {}

    @functools.cached_property
    def _draw(self) -> Any:
        return jax.jit(draw_windows, out_shardings=self.feeder.split)

    def augment(self, batch: Batch, key: np.ndarray, *, blend: bool = True) -> Batch:
        return self._draw(key, batch)

    def loss(self, outputs: Outputs, batch: Batch) -> jax.Array:
        degree = jnp.rint(batch.azimuth_deg).astype(int) % AZIMUTH_BINS
        return optax.softmax_cross_entropy_with_integer_labels(outputs.direction, degree)


class PlusRecipe(_Annealed):
    @functools.cached_property
    def _surroundings(self) -> augmentation.Surroundings:
        run, random = self.run, np.random.default_rng(self.run.settings.seed)
        array = run.fitted_array or run.array
        noises = make_noises(self.noises, array, run.microphones, run.audio_features(), random)
        symmetries = find_symmetries(run.fitted_array, run.microphones)
        return self.feeder.put(
            augmentation.Surroundings(noises, symmetries), self.feeder.replicated
        )

    def constants(self, clips: np.ndarray) -> dict[str, Any]:
        features, feeder = self.run.audio_features(), self.feeder

        @jax.jit
        def onsets(batch: Batch) -> jax.Array:
            batch = tapes.listen(self.run.model.kernel, batch, features)
            return shape_of(
                jax.ops.segment_sum(batch.features.onset, batch.owners, len(batch.real))
            )[1]

        def shapes_of(packing: Packing) -> np.ndarray:
            return feeder.get(onsets(feeder.batch(packing)))[: len(packing.clips)]

        clips = np.random.default_rng(0).permutation(clips)[:_TEMPLATE_CLIPS]
        packings = pack_in_order(clips, feeder.examples.lengths, devices=feeder.device_count)
        shapes = np.concatenate(list(feeder.map(shapes_of, packings)))
        return {
            "bearing": fit_templates(
                shapes, feeder.examples.azimuth_deg[clips], self.run.fitted_array, features
            )
        }

    @functools.cached_property
    def _augment(self) -> Any:
        run, features = self.run, self.run.audio_features()

        def augment(
            batch: Batch, surroundings: augmentation.Surroundings, key: jax.Array, blend: jax.Array
        ) -> Batch:
            dice = Dice(key, len(batch.real))
            batch = augmentation.narrow(dice, batch, features, blend)
            batch = augmentation.disturb(dice, batch, surroundings, run.model.kernel, features)
            return augmentation.vary_looks(dice, batch, len(run.classes), features, blend=blend)

        return jax.jit(augment, out_shardings=self.feeder.split)

    def augment(self, batch: Batch, key: np.ndarray, *, blend: bool = True) -> Batch:
        return self._augment(batch, self._surroundings, key, blend)

    def loss(self, outputs: Outputs, batch: Batch) -> jax.Array:
        weight, loss = self.run.doa_weight, jnp.zeros_like(batch.azimuth_deg)
        if weight > 0:
            loss += weight * losses.bearing_loss(outputs.direction, batch.azimuth_deg)
        if weight < 1:
            shares = optax.smooth_labels(batch.class_shares, 0.05)
            loss += (1 - weight) * optax.softmax_cross_entropy(outputs.classes, shares)
        return loss


RECIPES = {"slcnet": Recipe, "slcnet_plus": PlusRecipe, "binaural_cnn": WindowRecipe}
