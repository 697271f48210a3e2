"""What `calibrate` does: sets an array file against labelled clips, and says what differs."""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from sloclas_jax.audio.channels import ChannelRule
from sloclas_jax.corpus.array_fit import fit_array, some_clips, sought_features
from sloclas_jax.corpus.clips import Corpus
from sloclas_jax.corpus.ingest import Intake
from sloclas_jax.corpus.inspection import Faults, Inspection, find_faults, inspect
from sloclas_jax.corpus.reconciling import reconcile
from sloclas_jax.corpus.tracks import track_of
from sloclas_jax.errors import InputError, require
from sloclas_jax.features.gcc import peak_lags
from sloclas_jax.geometry import MicArray, angular_error_deg, turn_deg
from sloclas_jax.settings import feature_rate
from sloclas_jax.tracking.frames import centre_s

_LEAST_SPREAD_DEG, _NOTABLE_SCALE, _NOTABLE_GAIN_DB = 25.0, 0.15, 1.0
# A head's delays must follow the labels this well, and one sense of yaw this much better.
_LEAST_AGREEMENT, _YAW_MARGIN = 0.7, 0.02


class Calibration(NamedTuple):
    """`array` is the corrected one. If the clips cannot decide, the last remark says why."""

    array: MicArray | None
    findings: dict[str, Any]
    remarks: list[str]


def _describe(faults: Faults, channels: tuple[int, ...]) -> Iterator[str]:
    for dead in faults.dead:
        yield f"Channel {channels[dead]} is dead, or holds only noise."
    for copy, original in faults.copies.items():
        yield f"Channel {channels[copy]} duplicates channel {channels[original]}."
    for inverted in faults.inverted:
        yield f"Channel {channels[inverted]} is inverted."


def _put_right(gcc: np.ndarray, faults: Faults, count: int) -> np.ndarray:
    first, second = (np.isin(side, faults.inverted) for side in np.triu_indices(count, 1))
    return gcc * np.where(first == second, 1, -1)[:, None]


def _for_array(
    corpus: Corpus, array: MicArray, seen: Inspection, faults: Faults, rate: int, *, resize: bool
) -> Calibration:
    azimuth_deg = np.array([clip.azimuth_deg for clip in corpus.clips])
    working = [c for c in range(len(array)) if c not in (*faults.dead, *faults.copies)]
    if len(working) < min(3, len(array)):
        return Calibration(None, {}, ["too few channels work"])
    # Doubling an angle brings opposite azimuths together.
    if angular_error_deg(2 * azimuth_deg, 2 * azimuth_deg[0]).max() < 2 * _LEAST_SPREAD_DEG:
        why = "azimuths on one line cannot show a mirror; add clips from well to one side of it"
        return Calibration(None, {}, [why])
    pairs = np.all(np.isin(np.triu_indices(len(array), 1), working), axis=0)
    gcc = _put_right(seen.clips_gcc, faults, len(array))[:, pairs]
    fitted = fit_array(gcc, azimuth_deg, rate, least_azimuths=2)
    if fitted is None:
        return Calibration(
            None,
            {},
            ["no geometry explains their delays; check the labels, and add other azimuths"],
        )
    found = reconcile(array, fitted, working)
    if found is None:
        return Calibration(
            None, {}, [f"no arrangement of this array fits; they imply {fitted.to_json()}"]
        )
    change = "mirrored in its x axis, and then turned" if found.mirrored else "turned"
    remarks = [f"The labels need the array {change} by {turn_deg(found.rotation_deg, 0):z.1f}°."]
    if found.order != tuple(range(len(array))):
        order = ", ".join(map(str, found.order))
        remarks.append(f"The channels are the array's microphones {order}, in that order.")
    if abs(found.scale - 1) > _NOTABLE_SCALE:
        advice = "" if resize else " --resize writes that size, which steers better."
        remarks.append(
            f"Sound finds the array {found.scale:.2f} times as large as it is drawn.{advice}"
        )
    findings = {
        "rotation_deg": round(found.rotation_deg, 2) % 360,
        "mirrored": found.mirrored,
        "order": found.order,
        "scale": round(found.scale, 3),
    }
    return Calibration(found.apply(array, resize=resize), findings, remarks)


def _for_head(
    corpus: Corpus, head: MicArray, seen: Inspection, faults: Faults, channels: tuple[int, ...]
) -> Calibration:
    if faults.dead or faults.copies:
        return Calibration(None, {}, ["a head needs both ears"])
    tracks = [
        track_of(corpus, clip).at(centre_s(np.arange(len(gcc))))
        for clip, gcc in zip(corpus.clips, seen.gcc, strict=True)
    ]
    gcc = _put_right(np.concatenate(seen.gcc), faults, 2)[:, 0]
    lead, weights = -peak_lags(gcc), gcc.max(axis=-1).clip(0) ** 2
    azimuth_deg = np.concatenate([track.azimuth_deg for track in tracks])
    yaw_deg = np.concatenate(
        [0 * t.time_s if t.head_yaw_deg is None else t.head_yaw_deg for t in tracks]
    )

    def agreement(relative_deg: np.ndarray) -> float:
        left = np.sin(np.radians(relative_deg))
        return float(
            weights @ (lead * left) / np.sqrt((weights @ lead**2) * (weights @ left**2) + 1e-9)
        )

    usual, other = agreement(azimuth_deg - yaw_deg), agreement(azimuth_deg + yaw_deg)
    best = max(usual, other, key=abs)
    if abs(best) < _LEAST_AGREEMENT:
        return Calibration(
            None, {}, ["the ears' delays do not follow the labels; add clips from the sides"]
        )
    turning = np.ptp(turn_deg(yaw_deg, yaw_deg[0])) > 10
    if turning and abs(abs(usual) - abs(other)) < _YAW_MARGIN:
        return Calibration(
            None,
            {},
            ["swapped ears and a reversed yaw look alike in them; add a source 45° to one side"],
        )
    swapped, reversed_yaw = best < 0, bool(abs(other) > abs(usual)) if turning else None
    gain_db = _gain_db(seen, tracks, -1 if reversed_yaw else 1)
    remarks = [
        "The ears are swapped, or the labels run clockwise. The corrected file swaps them."
        if swapped
        else "The ears are the right way round."
    ]
    if gain_db is None:
        remarks.append("The ears' gains cannot be compared without clips from both sides.")
    elif abs(gain_db) > _NOTABLE_GAIN_DB:
        remarks.append(
            f"Channel {channels[gain_db < 0]} has {abs(gain_db):.1f} dB more gain than the other."
        )
    if reversed_yaw:
        remarks.append("The yaw is reversed: negate head_yaw_deg, and give live --reverse_yaw.")
    findings = {
        "swapped_ears": swapped,
        "gain_difference_db": gain_db,
        "reversed_yaw": reversed_yaw,
    }
    return Calibration(
        dataclasses.replace(head, swapped=swapped != head.swapped), findings, remarks
    )


def _gain_db(seen: Inspection, tracks: list[Any], yaw_sign: int) -> float | None:
    """The first channel's level over the second's, for a source straight ahead."""
    left = np.array(
        [
            np.sin(
                np.radians(
                    t.azimuth_deg - (0 if t.head_yaw_deg is None else yaw_sign * t.head_yaw_deg)
                )
            ).mean()
            for t in tracks
        ]
    )
    if left.min() > 0.05 or left.max() < -0.05:
        return None
    ratios_db = 10 * np.log10(
        (seen.covariances[:, 0, 0] + 1e-30) / (seen.covariances[:, 1, 1] + 1e-30)
    )
    # The nearer a source is to the median plane, the less the head's shadow hides the gain.
    weights = 1 / (0.1 + np.abs(left))
    terms = np.stack([np.ones_like(left), left], axis=1) * weights[:, None]
    return round(float(np.linalg.lstsq(terms, ratios_db * weights, rcond=0.01)[0][0]), 2)


def calibrate(corpus: Corpus, asked: tuple[int, ...] | None, *, resize: bool) -> Calibration:
    array = corpus.array
    if array is None:
        raise InputError(f"{corpus.name}: has no array.json; give --array")
    require(not corpus.holds_features, f"{corpus.name}: holds no audio")
    if not array.is_head:
        corpus = corpus.subset(index for index, clip in enumerate(corpus.clips) if not clip.track)
        require(corpus.clips, f"{corpus.name}: calibrating an array needs still sources")
    corpus = some_clips(corpus)
    first, rule = corpus.read(corpus.clips[0].path), ChannelRule(asked, array)
    channels, rate = (
        rule.choose(first.samples.shape[1], f"{corpus.name}: {corpus.clips[0].path}"),
        feature_rate(first.sample_rate),
    )
    seen = inspect(
        corpus,
        Intake(rule, rate),
        sought_features(array, rate),
        len(array),
        by_segment=array.is_head,
    )
    faults = find_faults(seen)
    if array.is_head:
        result = _for_head(corpus, array, seen, faults, channels)
    else:
        result = _for_array(corpus, array, seen, faults, rate, resize=resize)
    findings = {
        **result.findings,
        "dead": [channels[c] for c in faults.dead],
        "duplicated": [
            [channels[original], channels[copy]] for copy, original in faults.copies.items()
        ],
        "inverted": [channels[c] for c in faults.inverted],
        "band_hz": [0, seen.top_hz],
    }
    remarks = [f"The audio reaches {seen.top_hz / 1000:g} kHz.", *_describe(faults, channels)]
    return Calibration(result.array, findings, [*remarks, *result.remarks])
