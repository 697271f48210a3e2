"""How well `azimuth_confidence` is calibrated, and the coefficients that would fit best.

Synthetic sounds, narrow noises and tones play in random rooms, to random arrays, in diffuse noise.
"""

import argparse
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import scipy.optimize
import scipy.signal

from sloclas_jax.corpus.simulation import Studio, rms
from sloclas_jax.geometry import angular_error_deg, unit_vectors
from sloclas_jax.scoring import judging, scorer
from sloclas_jax.scoring.method import load_method
from sloclas_jax.settings import FilterSettings, ScoreSettings, SimulateSettings
from sloclas_jax.tracking import headings, localiser


def random_studio(random: np.random.Generator, folder: Path) -> Studio:
    count = random.choice([3, 4, 4, 4, 6])
    positions = random.uniform(0.025, 0.06) * unit_vectors(np.arange(count) * 360 / count)
    (folder / "array.json").write_text(json.dumps({"positions_m": positions.tolist()}))
    side = random.uniform(4, 12)
    settings = SimulateSettings(
        sounds_per_class=2,
        array=str(folder / "array.json"),
        sample_rate=int(random.choice([16000, 48000])),
        room_m=(side, side * random.uniform(1, 1.3), random.uniform(3, 4)),
        rt60_s=random.uniform(0.25, 1.0),
        distance_m=side * random.uniform(0.15, 0.45),
        elevation_deg=random.uniform(0, 12),
        azimuths_deg=tuple(random.uniform(0, 360, 3)),
        noise="pink",
        diffuse=True,
    )
    return Studio(settings)


def dry_sounds(studio: Studio, random: np.random.Generator) -> Iterator[np.ndarray]:
    rate = studio.acoustics.sample_rate
    yield from map(studio.dry, range(len(studio.sounds)))
    for _ in range(15):
        low_hz, width_hz = np.exp(random.uniform(np.log([150, 5]), np.log([4000, 3000])))
        band = scipy.signal.butter(4, [low_hz, low_hz + width_hz], "band", fs=rate, output="sos")
        yield scipy.signal.sosfilt(band, random.normal(size=rate)).astype(np.float32)


def trials(random: np.random.Generator) -> Iterator[tuple[np.ndarray, float, bool]]:
    """For each event in one room: its cues, its confidence, and whether it was within 10°."""
    with tempfile.TemporaryDirectory() as folder:
        studio = random_studio(random, Path(folder))
        method = load_method(ScoreSettings(array=studio.settings.array), FilterSettings())
    rate, clips, truths = studio.acoustics.sample_rate, [], []
    method = method.at_rate(rate)
    for dry in dry_sounds(studio, random):
        truths.append(random.choice(studio.choices_deg))
        wet = studio.play(dry, truths[-1])[:, : len(dry) + rate // 2]
        wet = np.pad(wet / rms(wet) * 10 ** (random.uniform(0, 30) / 20), ((0, 0), (rate // 2, 0)))
        clips.append([(wet + studio.noise.draw(wet.shape[1], random)).T])
    updates = (update for block in scorer.stream(method, clips) for update in block)
    for update in updates:
        opinions = judging.consider(method, update.events)
        for pool, verdict in zip(opinions, judging.judge(method, opinions), strict=True):
            scores = method.combine(pool.response, pool.weights, None, None)
            close = headings.near(headings.BIN_AZIMUTHS_DEG, verdict.azimuth_deg)
            cues = localiser.cues(method.steering, pool.response, pool.weights, scores, close)
            right = angular_error_deg(verdict.azimuth_deg, truths[0]) <= 10
            yield cues, verdict.azimuth_confidence, right
        truths = truths[update.ends :]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rooms", type=int, default=24)
    parser.add_argument("--seed", type=int, default=1, help="the coefficients were fitted on 0")
    arguments = parser.parse_args()
    random = np.random.default_rng(arguments.seed)
    events = [trial for _ in range(arguments.rooms) for trial in trials(random)]
    cues, confidence, right = map(np.array, zip(*events, strict=True))
    print("confidence   events   mean   within 10°")
    for low, high in ((0, 0.25), (0.25, 0.5), (0.5, 0.75), (0.75, 0.9), (0.9, 1)):
        if (chosen := (low <= confidence) & (confidence < high)).any():
            means = confidence[chosen].mean(), right[chosen].mean()
            print(f"{low:.2f}-{high:.2f} {chosen.sum():8d} {means[0]:7.2f} {means[1]:9.2f}")

    def loss(coefficients: np.ndarray) -> float:
        return np.logaddexp(0, np.where(right, -1, 1) * (cues @ coefficients)).mean()

    print("best coefficients:", scipy.optimize.minimize(loss, np.zeros(cues.shape[1])).x.round(2))


if __name__ == "__main__":
    main()
