import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import read

from prob_owod.datasets.protocol.memory import Candidate, Memory, MemoryPolicy, update_memory
from prob_owod.engine.exemplar_selectors import build_selector
from prob_owod.errors import InputError

BOX = (0.0, 0.0, 5.0, 5.0)
TEN = [Candidate(f"image{index}", "a", BOX, index / 10) for index in range(10)]


def updated(earlier, candidates, classes, policy):
    return update_memory(earlier, candidates, classes, policy, build_selector(policy.strategy))


def reasons(memory):
    return {
        key: [(reason["why"], reason["rank"]) for reason in found] for key, found in memory.images.items()
    }


def test_the_highest_and_the_lowest_are_kept():
    assert reasons(updated(None, TEN, ["a"], MemoryPolicy(99, per_class=4))) == {
        "image9": [("highest objectness", 1)],
        "image8": [("highest objectness", 2)],
        "image1": [("lowest objectness", 2)],
        "image0": [("lowest objectness", 1)],
    }


@pytest.mark.parametrize("strategy", ["objectness", "random"])
def test_a_rare_class_is_kept_whole_and_an_empty_one_named(strategy):
    memory = updated(None, TEN[:3], ["a", "b"], MemoryPolicy(99, strategy=strategy))
    assert [len(found) for found in memory.images.values()] == [1, 1, 1]
    assert memory.classes_without_exemplars == ["b"]


@given(st.integers(0, 999), st.integers(1, 12))
def test_herding_adds_the_exemplar_that_brings_their_mean_nearest_the_classs(seed, count):
    embeddings = np.random.default_rng(seed).normal(1, 1, (12, 5))
    candidates = [Candidate(str(row), "a", BOX, 0.5, embedding) for row, embedding in enumerate(embeddings)]
    unit, expected = embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True), []
    for _ in range(count):
        left = [row for row in range(12) if row not in expected]
        expected.append(
            min(left, key=lambda row: np.linalg.norm(unit[[*expected, row]].mean(0) - unit.mean(0)))
        )
    memory = updated(None, candidates, ["a"], MemoryPolicy(99, count, "herding"))
    assert reasons(memory) == {str(row): [("herding", rank)] for rank, row in enumerate(expected, start=1)}


def test_the_seed_decides_a_random_choice():
    choices = [
        list(updated(None, TEN, ["a"], MemoryPolicy(99, 4, "random", seed)).images) for seed in (0, 0, 1)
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
        unlimited = updated(memory, candidates, known, MemoryPolicy(999, per_class, strategy, seed))
        backwards = updated(memory, candidates[::-1], known, policy)
        memory = updated(memory, candidates, known, policy)
        assert memory == backwards
        assert len(memory.images) == min(policy.budget, len(unlimited.images))
        assert {reason["class"] for found in memory.images.values() for reason in found} == set(known)


def test_a_budget_below_the_class_count_is_refused():
    with pytest.raises(InputError, match="cannot keep 2 classes"):
        updated(None, TEN, ["a", "b"], MemoryPolicy(1))


def test_the_file_opens_whole_and_a_newer_format_is_refused(tmp_path):
    path, memory = tmp_path / "memory.json", updated(None, TEN, ["a"], MemoryPolicy(5))
    memory.save(path)
    assert Memory.load(path) == memory
    path.write_text(json.dumps({**read(path), "format_version": 2}))
    with pytest.raises(InputError, match="format version 2"):
        Memory.load(path)
