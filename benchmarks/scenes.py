"""Events against the sounds of a simulated scene: whole, and cut into timestamped files."""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.commands import quietly, read_csv
from sloclas_jax.geometry import angular_error_deg

FILE_S = 20


def compare(title: str, out: Path, sounds: list[dict[str, str]]) -> None:
    events = read_csv(out / "events.csv")
    names = [file["file"] for file in read_csv(out / "files.csv")]
    found = np.array(
        [
            [FILE_S * names.index(e["file"]) + float(e[k]) for k in ("start_s", "end_s")]
            for e in events
        ]
    )
    played = np.array([[float(sound[k]) for k in ("start_s", "end_s")] for sound in sounds])
    overlap_s = np.minimum(played[:, 1:], found[:, 1]) - np.maximum(played[:, :1], found[:, 0])
    pairs = [
        (s, events[row.argmax()]) for s, row in zip(sounds, overlap_s, strict=True) if row.max() > 0
    ]
    near = sum(
        angular_error_deg(*(float(each["azimuth_deg"]) for each in pair)) <= 10 for pair in pairs
    )
    named = sum(sound["class"] == event["class"] for sound, event in pairs)
    print(
        f"{title:28}within 10°: {near / len(sounds):.1%};"
        f" false: {(overlap_s.max(axis=0) <= 0).sum()};"
        f" events a sound: {len(events) / len(sounds):.2f}; class: {named / len(sounds):.1%}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene", type=Path, help="the output of simulate --scene_s")
    parser.add_argument("workdir")
    arguments = parser.parse_args()
    whole, sounds = arguments.scene / "scene000.wav", read_csv(arguments.scene / "sounds.csv")
    audio, rate = soundfile.read(whole, dtype="int16")
    methods = {
        "no run": f"--array={arguments.scene}/array.json",
        "run": f"--workdir={arguments.workdir}",
    }
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        (root / "cut").mkdir()
        for start in range(0, len(audio) // rate, FILE_S):
            path = root / f"cut/20270101_00{start // 60:02d}{start % 60:02d}.wav"
            soundfile.write(path, audio[start * rate :][: FILE_S * rate], rate)
        layouts = {
            "one file": [whole],
            f"{FILE_S} s files": [root / "cut", "--time_from_name=%Y%m%d_%H%M%S"],
        }
        for method, flag in methods.items():
            for layout, inputs in layouts.items():
                title = f"{method}, {layout}"
                quietly("score", *inputs, flag, "--out", root / title)
                compare(title, root / title, sounds)
        labels = ["path,azimuth_deg,class"]
        for number, sound in enumerate(sounds):
            start, stop = (round(float(sound[key]) * rate) for key in ("start_s", "end_s"))
            soundfile.write(root / f"{number}.wav", audio[start:stop], rate)
            labels.append(f"{number}.wav,{sound['azimuth_deg']},{sound['class']}")
        (root / "labels.csv").write_text("\n".join(labels))
        quietly("eval", methods["run"], "--corpus", root, "--out", root / "clips")
        metrics = json.loads((root / "clips/metrics.json").read_text())
        print(f"{'run, cut clips':28}class: {metrics['class_accuracy']:.1%}")


if __name__ == "__main__":
    main()
