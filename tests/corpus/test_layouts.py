import shutil

import numpy as np
import pytest

from sloclas_jax import InputError, tables
from sloclas_jax.corpus.clips import Clip, digest_of
from sloclas_jax.corpus.layouts import open_corpus
from sloclas_jax.corpus.sources import infer_sources
from sloclas_jax.geometry import PRESETS
from tests import signals


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in").mkdir()
    for name in ("in/a.wav", "b.wav", "c.wav"):
        (tmp_path / name).touch()
    return tmp_path


@pytest.mark.parametrize(
    "text",
    [
        "path,azimuth_deg,class\nin/a.wav,270,dog\nb.wav,22.5,cat\n",
        "\ufeffPath, Azimuth deg ,CLASS\r\nin\\a.wav, -90 ,dog\r\n\r\n,,\r\nb.wav,382.5°,cat",
        "My clips;;\n\npath;azimuth_deg;class;fold\nin/a.wav;270;dog;\nb.wav;22,5;cat;\n",
        'class\tpath\tazimuth_deg\t\n"dog"\tin/a.wav\t270.0\t\ncat\tb.wav\t22.5\t\n',
    ],
)
def test_labels_read_alike_however_they_were_saved(folder, text):
    (folder / "labels.csv").write_bytes(text.encode())
    assert open_corpus(folder).clips == [Clip("in/a.wav", 270, "dog"), Clip("b.wav", 22.5, "cat")]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("b.wav,north,dog", "line 2: azimuth_deg is 'north'"),
        ("b.wav,nan,dog", "line 2: azimuth_deg is 'nan'"),
        ("b.wav,,dog", "line 2: azimuth_deg is empty"),
        ("b.wav,10,dog\nc.wav,20,", "line 3: class is empty"),
        ("b.wav,10,5,dog", "line 2: 4 cells under 3"),
        ("d.wav,10,dog", "line 2: no such file"),
        ("b.wav,10,dog\nb.wav,20,dog", "line 3: b.wav is listed twice"),
        ("in/a.wav,0,dog\nb.wav,1.571,dog\nc.wav,3.142,dog", "radians"),
        ("b.wav,10,dog\n./b.wav,20,dog", "line 3: b.wav is listed twice"),
        ('b.wav,10,"dog\nc.wav,20,dog', "quote"),
        ("", "no rows"),
    ],
)
def test_a_bad_label_is_named(folder, rows, cause):
    (folder / "labels.csv").write_text(f"path,azimuth_deg,class\n{rows}\n")
    with pytest.raises(InputError, match=rf"labels\.csv.*{cause}"):
        open_corpus(folder)


def test_names_are_spelt_one_way(folder):
    (folder / "labels.csv").write_bytes("path,azimuth_deg,class,fold\nb.wav,5,a\xa0b,1.0".encode())
    assert open_corpus(folder).clips == [Clip("b.wav", 5, "a b", fold="1")]


def test_stored_digests_keep_their_values():
    """Were these to move, every built dataset would seem stale, and no run would resume."""
    assert digest_of([Clip("a.wav", 5.0, "dog")], PRESETS["respeaker_v2"]) == "d2202cdea47c103b"


def test_formulas_stay_text_and_read_back_unchanged(tmp_path):
    names = ["=1+1", "-x", "'=2", "'plain", "@a"]
    tables.write_table(tmp_path / "t.csv", ["class"], [[name] for name in names])
    assert all(line[0] == "'" for line in (tmp_path / "t.csv").read_text().splitlines()[1:])
    rows = tables.read_table(tmp_path / "t.csv", required=["class"])
    assert [row.text("class") for row in rows] == names


def test_sloclas_reads_alike_from_the_tree_and_the_zip(tmp_path):
    signals.write_sloclas(tmp_path / "tree")
    shutil.make_archive(tmp_path / "zip" / "SoClas_database", "zip", tmp_path / "tree")
    tree, zipped = open_corpus(tmp_path / "tree"), open_corpus(tmp_path / "zip")
    assert tree.clips == zipped.clips
    assert len(tree.clips) == 36
    assert tree.classes == ("class01", "class02")
    assert {clip.azimuth_deg for clip in tree.clips} == {0, 5, 90}
    assert [clip.azimuth_deg for clip in tree.noise] == [0, 90]
    path = tree.clips[-1].path
    np.testing.assert_array_equal(tree.read(path).samples, zipped.read(path).samples)


def test_sloclas_sources_come_from_clip_order(tmp_path):
    clips = infer_sources(open_corpus(signals.write_sloclas(tmp_path))).clips
    pairs = {(clip.source, clip.class_name, clip.path.rpartition("/")[2]) for clip in clips}
    assert len(pairs) == len({clip.source for clip in clips}) == 12


def test_sloclas_sources_are_refused_where_the_audio_disagrees(tmp_path):
    with pytest.raises(InputError, match="sound alike"):
        infer_sources(open_corpus(signals.write_sloclas(tmp_path, shuffled=True)))
