"""Labels, tracks and arrays as people type them, through `eval`."""

import json

import numpy as np
import pytest
import soundfile

from sloclas_jax import InputError, tables
from sloclas_jax.corpus.folder import read_labels
from sloclas_jax.corpus.tracks import read_track
from sloclas_jax.geometry import load_array
from tests import signals
from tests.conftest import read_csv, refusal, sloclas

CLEAN = {
    "labels.csv": "path,azimuth_deg,track\nin/a.wav,270,in/a.csv\n",
    "in/a.csv": "time_s,azimuth_deg,head_yaw_deg\n0,270,0\n0.5,270.5,0\n1,0,45\n",
    "array.json": json.dumps({"positions_m": signals.RESPEAKER_M.tolist()}),
}
ARRAY_TABLE = "X m;Y m\r\n-0,032;0\r\n0;-0,032\r\n0,032;0\r\n0;0,032\r\n"


def evaluate(folder, changes, check=sloclas):
    (folder / "in").mkdir(parents=True)
    soundfile.write(folder / "in/a.wav", signals.plane_wave(270, 1, 16000), 16000)
    for name, text in (CLEAN | changes).items():
        (folder / name).write_bytes(text.encode())
    array = folder / ("array.csv" if "array.csv" in changes else "array.json")
    message = check("eval", "--corpus", folder, "--array", array, "--out", folder / "out")
    return message or read_csv(folder / "out/predictions.csv")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "labels.csv",
            "\ufeffClips;;\r\n\r\n Path ;Azimuth Deg;TRACK\r\nin\\a.wav;-90°;in\\a.csv\r\n;;\r\n",
        ),
        (
            "in/a.csv",
            "\ufeffWalk 1\r\nTime_S; Azimuth_Deg;head yaw deg\r\n"
            "0;-90;360\r\n\r\n0,5;270,5;0\r\n1;360;45°",
        ),
        (
            "array.json",
            "\ufeff"
            + json.dumps({" Positions_M": signals.RESPEAKER_M[:, :2].tolist()}, indent=1).replace(
                "\n", "\r\n"
            ),
        ),
        ("array.csv", "\ufeffMy array\r\n" + ARRAY_TABLE),
    ],
)
def test_a_variant_gives_the_clean_result(tmp_path, name, text):
    assert evaluate(tmp_path / "typed", {name: text}) == evaluate(tmp_path / "clean", {}) != []


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("in/a.csv", "time_s,azimuth_deg\n0,0.1\n1,1.571\n2,3.142\n", "radians"),
        ("in/a.csv", "time_s,azimuth_deg\n0,10\n0,20\n", "line 3: time_s must rise"),
        ("labels.csv", "path,azimuth_deg\nin/a.wav,22,5\n", "line 2: 3 cells under 2"),
        ("array.json", '{"positions_m": [[-32, 0], [0, -32], [32, 0], [0, 32]]}', "millimetres"),
        ("array.json", '{"positions_m": [[-0,032, 0]]}', "not valid JSON"),
        ("array.csv", ARRAY_TABLE.replace("0,032", "32"), "millimetres"),
    ],
)
def test_an_ambiguous_table_names_its_file_and_cause(tmp_path, name, text, cause):
    message = evaluate(tmp_path, {name: text}, refusal)
    assert name in message
    assert cause in message


@pytest.mark.parametrize("seed", range(20))
def test_any_text_comes_back_as_it_was_written(tmp_path, seed):
    random = np.random.default_rng(seed)
    cells = ["".join(random.choice(list("aé=+-@'\",;<1 "), 6)).strip() or "x" for _ in range(20)]
    tables.write_table(tmp_path / "t.csv", ["name", "n"], ([cell, 1] for cell in cells))
    assert [
        row.text("name") for row in tables.read_table(tmp_path / "t.csv", required=["name"])
    ] == cells


@pytest.mark.parametrize(
    ("name", "read"),
    [("labels.csv", read_labels), ("in/a.csv", read_track), ("array.json", load_array)],
)
def test_a_mangled_table_is_read_or_refused_by_name(tmp_path, name, read):
    evaluate(tmp_path, {})
    random, refused = np.random.default_rng(0), []
    for _ in range(300):
        content = bytearray(CLEAN[name].encode())
        for place in random.integers(len(content), size=2):
            content[place] = random.choice(list(b'\0\xff\n\r",;-.e9 [{'))
        (tmp_path / name).write_bytes(content)
        try:
            read(tmp_path / name)
        except InputError as error:
            refused.append(str(error))
    assert refused
    assert all(name in message for message in refused)
