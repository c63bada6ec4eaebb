import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import linkage

from prob_owod.pseudo_labels.discovery import discover_objects, ward_tree
from prob_owod.pseudo_labels.tightening import tighten


def slow_ward(features):
    """From the definition: merge the touching pair that adds the least squared error."""
    rows, columns, _ = features.shape

    def error(cells):
        values = np.array([features[cell] for cell in cells], float)
        return ((values - values.mean(0)) ** 2).sum()

    def touch(first, second):
        return any(abs(a - c) + abs(b - d) == 1 for a, b in first for c, d in second)

    clusters = [[(row, column)] for row in range(rows) for column in range(columns)]
    alive, lives = list(range(len(clusters))), [0.0] * len(clusters)
    while len(alive) > 1:
        cost, a, b = min(
            (error(clusters[a] + clusters[b]) - error(clusters[a]) - error(clusters[b]), a, b)
            for a in alive
            for b in alive
            if a < b and touch(clusters[a], clusters[b])
        )
        alive = [index for index in alive if index not in (a, b)] + [len(clusters)]
        clusters.append(clusters[a] + clusters[b])
        lives[a] += cost
        lives[b] += cost
        lives.append(-cost)
    boxes = [[*np.min(cells, 0)[::-1], *np.max(cells, 0)[::-1] + 1] for cells in clusters]
    return boxes, [len(cells) for cells in clusters], lives


@given(st.integers(1, 4), st.integers(1, 5), st.integers(0, 1000))
def test_the_tree_is_wards_among_touching_clusters(rows, columns, seed):
    features = np.random.default_rng(seed).normal(size=(rows, columns, 3)).astype(np.float32)
    for ours, expected in zip(ward_tree(features), slow_ward(features), strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-4)


def test_on_sorted_numbers_it_is_scipys_ward():
    values = np.sort(np.random.default_rng(0).normal(size=30)).astype(np.float32)
    expected = linkage(values[:, None], "ward")
    _, sizes, lives = ward_tree(values[None, :, None])
    assert sizes[30:].tolist() == expected[:, 3].tolist()
    assert -lives[-1] == pytest.approx(expected[-1, 2] ** 2 / 2, rel=1e-4)


def test_planted_objects_outrank_the_background():
    torch.manual_seed(0)
    features = torch.randn(16, 1, 1) + 0.1 * torch.randn(16, 12, 20)
    features[:, 2:5, 3:9] += 2 * torch.randn(16, 1, 1)
    features[:, 7:9, 14:16] += 2 * torch.randn(16, 1, 1)
    boxes, confidences = discover_objects(features)
    best = (boxes[confidences.topk(2).indices] * torch.tensor([20, 12, 20, 12])).round()
    assert sorted(best.tolist()) == [[3, 2, 9, 5], [14, 7, 16, 9]]


@given(st.integers(4, 30), st.integers(4, 30), st.integers(0, 8), st.integers(0, 100))
def test_a_loose_box_closes_on_its_object(width, height, slack, seed):
    image = np.random.default_rng(seed).integers(20, 24, (60, 80, 3), np.uint8)
    image[10 : 10 + height, 20 : 20 + width] = (30, 40, 220)
    truth, scale = np.array([20, 10, 20 + width, 10 + height]), np.array([80, 60, 80, 60])
    loose = truth + np.array([-slack, -1, 2, slack])
    np.testing.assert_allclose(tighten(image, loose[None] / scale, 7)[0] * scale, truth, atol=1.01)


def test_a_box_that_nothing_sets_apart_stays():
    boxes = np.array([[0.2, 0.2, 0.6, 0.8], [0, 0, 1, 1]])
    np.testing.assert_allclose(tighten(np.zeros((10, 10, 3), np.uint8), boxes, 2), boxes)
