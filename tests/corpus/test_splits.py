import pytest

from sloclas_jax import InputError
from sloclas_jax.corpus.clips import Clip, Corpus
from sloclas_jax.corpus.splits import split_corpus
from sloclas_jax.settings import TrainSettings

PARTS = ("train", "validation", "test")


def divide(*, named=True, **settings):
    clips = [
        Clip(f"{s}_{a}", a, f"class{s % 5}", f"s{s}" if named else None, str(s % 4))
        for s in range(100)
        for a in range(10)
    ]
    split = split_corpus(Corpus("c", clips, None, None), TrainSettings(**settings))
    return split.name, [[clips[index] for index in split.indices(part)] for part in PARTS]


def test_source_is_the_default_and_keeps_each_sound_on_one_side():
    name, parts = divide()
    assert name == "source"
    assert [len({clip.source for clip in part}) for part in parts] == [63, 7, 30]
    assert all(len({clip.class_name for clip in part}) == 5 for part in parts)


def test_paper_is_the_default_without_sources():
    name, parts = divide(named=False)
    assert (name, [len(part) for part in parts]) == ("paper", [630, 70, 300])


def test_a_fold_is_held_out_whole():
    name, (train, validation, test) = divide(test_fold="2")
    assert (name, len(test), {clip.fold for clip in test}) == ("fold 2", 250, {"2"})
    assert not {clip.source for clip in train} & {clip.source for clip in validation}


def test_none_keeps_no_test_part():
    assert divide(split="none")[1][2] == []


def test_the_seed_decides():
    assert divide(seed=1) == divide(seed=1) != divide(seed=2)


def test_impossible_splits_are_refused():
    with pytest.raises(InputError, match="source column"):
        divide(named=False, split="source")
    with pytest.raises(InputError, match="its folds are: 0, 1, 2, 3"):
        divide(test_fold="9")
