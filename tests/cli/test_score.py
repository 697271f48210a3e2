import errno
import json
import shutil
import struct
import subprocess
import sys
import time

import fsspec
import pyarrow.parquet
import pytest
import soundfile

from sloclas_jax import score
from sloclas_jax.scoring import store, worker
from tests import signals
from tests.conftest import read_csv, refusal, sloclas

ARRAY = "--array=respeaker_v2"
TABLES = ("events.csv", "files.csv", "frames.csv")
COMMAND = [sys.executable, "-m", "sloclas_jax", "score"]


def write(path, audio, rate=16000):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, audio, rate)
    return path


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """Files of several lengths, rates and formats, with one sound each at 30° times its number."""
    folder = tmp_path_factory.mktemp("archive")
    for number, name in enumerate(["a/x.wav", "a/y é.FLAC", "b/=1+1.wav", "b/[z].wav", "b/x.wav"]):
        rate = 44100 if number == 2 else 16000
        audio = signals.scene([(1, 0.5, 30 * number, "low")], 2 + 7.3 * number, rate, seed=number)
        write(folder / name, audio, rate)
    return folder


def tables(folder):
    return [(folder / name).read_bytes() for name in TABLES]


def test_every_format_tells_the_same_story(archive, tmp_path):
    sloclas(
        "score", archive, ARRAY, "--out", tmp_path, "--frames", "--format=parquet,audacity,html"
    )
    events, files, frames = (read_csv(tmp_path / name) for name in TABLES)
    assert [float(e["azimuth_deg"]) for e in events][1:] == pytest.approx([30, 60, 90, 120], abs=1)
    assert [event["file"] for event in events] == [file["file"] for file in files]
    assert [(f["status"], float(f["duration_s"])) for f in files][-1] == ("ok", 31.2)
    alone = score(events[3]["file"], array="respeaker_v2").events
    assert float(events[3]["azimuth_deg"]) == pytest.approx(alone[0].azimuth_deg, abs=0.051)
    assert frames[0] == {
        **dict.fromkeys(frames[0], ""),
        "file": files[0]["file"],
        "time_s": "0.045",
        "active": "0",
    }

    parquet = pyarrow.parquet.read_table(tmp_path / "events.parquet").to_pylist()
    assert [row["start_s"] for row in parquet] == [float(event["start_s"]) for event in events]
    active = pyarrow.parquet.read_table(tmp_path / "frames.parquet")["active"].to_pylist()
    assert active == [frame["active"] == "1" for frame in frames]
    assert (tmp_path / "audacity/b/x.wav.txt").read_text().endswith("\t120°\n")
    assert "Timeline" in (tmp_path / "summary.html").read_text()
    assert json.loads((tmp_path / "scoring.json").read_text())["frame"] == "that of the array"


def test_a_second_run_does_only_what_is_new_or_changed(archive, workdir, tmp_path, capsys):
    folder = shutil.copytree(archive, tmp_path / "in")
    command = ["score", folder, ARRAY, "--format=csv", "--out", tmp_path / "out"]
    sloclas(*command)
    write(folder / "a/x.wav", signals.scene([(1, 1, 200, "low")], 3))
    write(folder / "c.wav", signals.diffuse(1))
    (folder / "b/x.wav").unlink()
    sloclas(*command)
    assert "3 file(s) were already done" in capsys.readouterr().out
    azimuths = [float(event["azimuth_deg"]) for event in read_csv(tmp_path / "out/events.csv")]
    assert azimuths == pytest.approx([200, 30, 60, 90], abs=1)
    assert "other max_gap_s" in refusal(*command, "--max_gap_s=3")
    assert "other weights" in refusal(*command, "--workdir", workdir)
    assert "holds files" in refusal("score", folder, ARRAY, "--out", folder)


def test_a_bad_file_costs_only_itself(tmp_path):
    audio = signals.scene([(1, 1, 45, "low")], 3)
    folder = write(tmp_path / "in/good.wav", audio).parent
    (folder / "a_text.wav").write_text("not audio")
    write(folder / "empty.wav", audio[:0])
    write(folder / "stereo.wav", audio[:, :2])
    content = (folder / "good.wav").read_bytes()
    (folder / "died.wav").write_bytes(content[:40] + struct.pack("<I", 0) + content[44:])
    assert "3 file(s) failed" in refusal(
        "score", folder, ARRAY, "--frames", "--out", tmp_path / "out"
    )
    files = read_csv(tmp_path / "out/files.csv")
    assert [file["status"] for file in files] == ["failed", "recovered", "failed", "ok", "failed"]
    assert "--channels" in files[-1]["message"]
    died, good = read_csv(tmp_path / "out/events.csv")
    assert {**died, "file": ""} == {**good, "file": ""}


def test_an_event_across_contiguous_files_is_one_with_clock_times(workdir, tmp_path):
    audio = signals.scene([(2, 5, 90, "low"), (8, 1, 180, "high")], 9)
    for start in (0, 3, 6):
        write(tmp_path / f"in/r1_20270102_1200{start:02d}.wav", audio[start * 16000 :][:48000])
    write(tmp_path / "in/r2_20270102_120009.wav", signals.scene([(0, 1, 180, "high")], 3))
    naming = ["--time_from_name=%Y%m%d_%H%M%S", "--timezone=Europe/Paris"]
    command = ["score", tmp_path / "in", "--workdir", workdir, "--out", tmp_path / "out", *naming]
    sloclas(*command)
    long, last, other_recorder = read_csv(tmp_path / "out/events.csv")
    assert (long["class"], float(long["end_s"])) == ("low", pytest.approx(7, abs=0.2))
    assert long["start_time"] == "2027-01-02T12:00:01.965+01:00"
    assert last["end_time"] == other_recorder["start_time"] == "2027-01-02T12:00:09.000+01:00"
    write(tmp_path / "in/r1_20261025_023000.wav", audio)
    assert "1 file(s) failed" in refusal(*command)
    assert "ambiguous" in read_csv(tmp_path / "out/files.csv")[0]["message"]
    assert len(read_csv(tmp_path / "out/events.csv")) == 3


def test_a_file_without_the_runs_band_gets_no_class_and_says_why(tmp_path):
    corpus = signals.write_corpus(tmp_path / "corpus", sources=2, rate=48000)
    sloclas("train", "--corpus", corpus, "--workdir", tmp_path / "run", "--epochs=1")
    write(tmp_path / "in/16k.wav", signals.scene([(1, 1, 90, "low")], 3))
    write(tmp_path / "in/48k.wav", signals.scene([(1, 1, 90, "low")], 3, 48000), 48000)
    sloclas("score", tmp_path / "in", "--workdir", tmp_path / "run", "--out", tmp_path / "out")
    assert [bool(event["class"]) for event in read_csv(tmp_path / "out/events.csv")] == [
        False,
        True,
    ]
    assert "stops at 8 kHz" in read_csv(tmp_path / "out/files.csv")[0]["message"]


def test_a_run_with_no_array_answers_in_its_labels_frame(tmp_path):
    corpus = signals.write_corpus(tmp_path / "corpus", sources=2)
    header, *rows = (line.split(",") for line in (corpus / "labels.csv").read_text().splitlines())
    mirrored = [[path, str(45 - int(azimuth)), *rest] for path, azimuth, *rest in rows]
    (corpus / "labels.csv").write_text("\n".join(map(",".join, [header, *mirrored])))
    sloclas("train", "--corpus", corpus, "--workdir", tmp_path / "run", "--epochs=1", "--lambda=0")
    (event,) = score(signals.scene([(1, 1, 20, "high")], 3), 16000, run=tmp_path / "run").events
    assert event.azimuth_deg == pytest.approx(25, abs=2)


@pytest.fixture(scope="module")
def undisturbed(archive, tmp_path_factory):
    out = tmp_path_factory.mktemp("undisturbed")
    sloclas("score", archive, ARRAY, "--frames", "--format=csv", "--out", out)
    return tables(out)


def test_a_killed_run_ends_with_the_same_tables(archive, undisturbed, tmp_path):
    flags = [archive, ARRAY, "--frames", "--out", tmp_path]
    with subprocess.Popen([*COMMAND, *flags]) as process:
        while not list(tmp_path.glob("results/*")) and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    sloclas("score", *flags)
    assert tables(tmp_path) == undisturbed


def test_beam_gives_the_same_tables_from_several_processes(archive, undisturbed, tmp_path):
    beam = [
        "--runner=DirectRunner",
        "--direct_running_mode=multi_processing",
        "--direct_num_workers=2",
    ]
    subprocess.run(
        [*COMMAND, archive, ARRAY, "--frames", "--out", tmp_path, *beam], check=True, timeout=300
    )
    assert tables(tmp_path) == undisturbed


def test_a_full_disk_is_one_line_and_loses_nothing(archive, undisturbed, tmp_path, capsys):
    add = store.Store.add

    def add_until_full(self, finished):
        if len(list(tmp_path.glob("results/*"))) == 2:
            with self.writing("results/next.jsonl"):
                raise OSError(errno.ENOSPC, "No space left on device")
        add(self, finished)

    command = ["score", archive, ARRAY, "--frames", "--out", tmp_path]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(worker, "_SHARD_EVERY_S", -1)
        patch.setattr(store.Store, "add", add_until_full)
        assert refusal(*command).endswith("next.jsonl: No space left on device")
    sloclas(*command)
    assert "2 file(s) were already done" in capsys.readouterr().out
    assert tables(tmp_path) == undisturbed


def test_inputs_and_outputs_may_be_on_any_file_system(archive):
    memory = fsspec.filesystem("memory")
    memory.pipe("/in/[x].wav", (archive / "b/x.wav").read_bytes())
    sloclas("score", "memory://in", ARRAY, "--out=memory://out", "--format=csv")
    _, event = memory.cat("/out/events.csv").decode().splitlines()
    assert float(event.split(",")[3]) == pytest.approx(120, abs=1)
