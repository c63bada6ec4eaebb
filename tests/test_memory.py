import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import read

from prob_owod.datasets.memory import Candidate, Memory, MemoryPolicy, update_memory
from prob_owod.errors import InputError

BOX = (0.0, 0.0, 5.0, 5.0)
TEN = [Candidate(f"image{index}", "a", BOX, index / 10) for index in range(10)]


def reasons(memory):
    return {
        key: [(reason["why"], reason["rank"]) for reason in found] for key, found in memory.images.items()
    }


def test_the_highest_and_the_lowest_are_kept():
    assert reasons(update_memory(None, TEN, ["a"], MemoryPolicy(99, per_class=4))) == {
        "image9": [("highest objectness", 1)],
        "image8": [("highest objectness", 2)],
        "image1": [("lowest objectness", 2)],
        "image0": [("lowest objectness", 1)],
    }


@pytest.mark.parametrize("strategy", ["objectness", "random"])
def test_a_rare_class_is_kept_whole_and_an_empty_one_named(strategy):
    memory = update_memory(None, TEN[:3], ["a", "b"], MemoryPolicy(99, strategy=strategy))
    assert [len(found) for found in memory.images.values()] == [1, 1, 1]
    assert memory.classes_without_exemplars == ["b"]


def test_the_seed_decides_a_random_choice():
    choices = [
        list(update_memory(None, TEN, ["a"], MemoryPolicy(99, 4, "random", seed)).images)
        for seed in (0, 0, 1)
    ]
    assert choices[0] == choices[1] != choices[2]


@given(st.integers(0, 999), st.integers(0, 10), st.integers(1, 20), st.sampled_from(["objectness", "random"]))
def test_three_increments_keep_the_budget_and_every_class_in_any_order(seed, spare, per_class, strategy):
    rng = np.random.default_rng(seed)
    memory, known = None, []
    for common, rare in ("ab", "cd", "ef"):
        known += [common, rare]
        candidates = [
            Candidate(str(rng.integers(60)), name, BOX, rng.integers(5) / 5) for name in common * 30 + rare
        ]
        policy = MemoryPolicy(len(known) + spare, per_class, strategy, seed)
        unlimited = update_memory(memory, candidates, known, MemoryPolicy(999, per_class, strategy, seed))
        backwards = update_memory(memory, candidates[::-1], known, policy)
        memory = update_memory(memory, candidates, known, policy)
        assert memory == backwards
        assert len(memory.images) == min(policy.budget, len(unlimited.images))
        assert {reason["class"] for found in memory.images.values() for reason in found} == set(known)


def test_a_budget_below_the_class_count_is_refused():
    with pytest.raises(InputError, match="cannot keep 2 classes"):
        update_memory(None, TEN, ["a", "b"], MemoryPolicy(1))


def test_the_file_opens_whole_and_a_newer_format_is_refused(tmp_path):
    path, memory = tmp_path / "memory.json", update_memory(None, TEN, ["a"], MemoryPolicy(5))
    memory.save(path)
    assert Memory.load(path) == memory
    path.write_text(json.dumps({**read(path), "format_version": 2}))
    with pytest.raises(InputError, match="format version 2"):
        Memory.load(path)
