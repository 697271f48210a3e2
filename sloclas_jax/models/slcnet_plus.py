"""The recommended model: a branch for direction and a branch for class, on one STFT."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from sloclas_jax.features.bands import Bands
from sloclas_jax.features.looks import Looks, grid_of, looks_kernel
from sloclas_jax.features.steering import Steering
from sloclas_jax.geometry import MicArray, peak_deg
from sloclas_jax.models.base import Embedding, Model, Outputs
from sloclas_jax.models.bearing import Bearing
from sloclas_jax.models.timbre import Timbre
from sloclas_jax.settings import FeatureSettings


class SLCnetPlus(Model):
    """It pools only sums, and uses only their ratios, so neither gain nor length matters."""

    class_count: int
    features: FeatureSettings

    keeps_audio: ClassVar[bool] = True
    robust: ClassVar[bool] = True
    temperatures: ClassVar[dict[str, float]] = {"direction": 1.0, "classes": 0.75}
    kernel = staticmethod(looks_kernel)

    @staticmethod
    def steering(array: MicArray, settings: FeatureSettings) -> Steering:
        return Steering(array, settings, grid_of(settings))

    @classmethod
    def measure(cls, chunk: jax.Array, steering: Steering) -> tuple[Bands, Looks]:
        looks = looks_kernel(chunk, steering.settings)
        return looks.bands(), looks

    @staticmethod
    def azimuth_deg(direction: np.ndarray) -> np.ndarray:
        return peak_deg(direction.astype(float))

    def setup(self) -> None:
        self.bearing = Bearing(self.features)
        if self.class_count:
            self.timbre = Timbre(self.class_count)

    def embed(self, features: Any, real: jax.Array | None = None) -> Embedding:
        sums: dict[str, Any] = {"bearing": self.bearing.embed(features.plain, features.onset)}
        if self.class_count:
            sums["timbre"] = self.timbre.embed(features.mel, real)
        return Embedding(jnp.zeros((len(features.mel), 0)), sums)

    def heads(self, pooled: Embedding, real: jax.Array | None = None) -> Outputs:
        direction = self.bearing.head(pooled.sums["bearing"])
        if not self.class_count:
            return Outputs(direction, direction[:, :0], direction[:, :0])
        return Outputs(direction, *self.timbre.head(pooled.sums["timbre"], real))
