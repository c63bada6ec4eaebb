"""Likely objects in a feature map, found with no labels: the clusters that last longest in Ward's method."""

import heapq

import numpy as np
import torch
from torch import Tensor

from ..ops.jit import compiled


@compiled(fastmath=True)
def _merge_cost(means: np.ndarray, sizes: np.ndarray, first: int, second: int) -> float:
    distance = np.float32(0)
    for channel in range(means.shape[1]):
        distance += (means[first, channel] - means[second, channel]) ** 2
    return np.float64(distance) * sizes[first] * sizes[second] / (sizes[first] + sizes[second])


@compiled()
def ward_tree(features: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Merge the cells of a (rows, columns, channels) map, always the cheapest pair of touching clusters.

    For the cells and then each merged cluster, returns its box in cells, its number of cells, and its life:
    the cost of the merge that ended it, less that of the merge that made it.
    """
    rows, columns, channels = features.shape
    cells = rows * columns
    total = 2 * cells - 1
    means = np.empty((total, channels), np.float32)
    means[:cells] = features.reshape(cells, channels)
    boxes, sizes, lives = np.empty((total, 4), np.float32), np.ones(total, np.float32), np.zeros(total)
    parents, last_seen = np.arange(total), np.full(total, -1)
    neighbours = [[0][:0] for _ in range(total)]  # the slice gives Numba the type of an empty list
    queue = [(0.0, 0, 0)][:0]
    for cell in range(cells):
        row, column = divmod(cell, columns)
        boxes[cell] = column, row, column + 1, row + 1
        for other, exists in ((cell + 1, column + 1 < columns), (cell + columns, row + 1 < rows)):
            if exists:
                neighbours[cell].append(other)
                neighbours[other].append(cell)
                heapq.heappush(queue, (_merge_cost(means, sizes, cell, other), cell, other))
    for merged in range(cells, total):
        cost, first, second = heapq.heappop(queue)
        while parents[first] != first or parents[second] != second:
            cost, first, second = heapq.heappop(queue)
        for child in (first, second):
            parents[child] = merged
            lives[child] += cost
        lives[merged], sizes[merged], last_seen[merged] = -cost, sizes[first] + sizes[second], merged
        means[merged] = (means[first] * sizes[first] + means[second] * sizes[second]) / sizes[merged]
        boxes[merged, :2] = np.minimum(boxes[first, :2], boxes[second, :2])
        boxes[merged, 2:] = np.maximum(boxes[first, 2:], boxes[second, 2:])
        for other in neighbours[first] + neighbours[second]:
            while parents[other] != other:
                other = parents[other]
            if last_seen[other] != merged:
                last_seen[other] = merged
                neighbours[merged].append(other)
                heapq.heappush(queue, (_merge_cost(means, sizes, merged, other), merged, other))
    return boxes, sizes, lives


def discover_objects(
    features: Tensor, edge_discount: float = 0.6, full_salience: float = 1 / 16
) -> tuple[Tensor, Tensor]:
    """Every cluster of a map, (channels, rows, columns).

    Args:
        edge_discount: A factor for each side of the image that a cluster touches, as sky and ground do.
        full_salience: What counts as a confidence of 1. On a 32 x 32 map, about two clusters reach it.

    Returns:
        Their corners as fractions of the image, (clusters, 4), and their confidences, (clusters,).
    """
    unit = torch.nn.functional.normalize(features.permute(1, 2, 0).float().cpu(), dim=-1)
    boxes, sizes, lives = map(torch.from_numpy, ward_tree(unit.contiguous().numpy()))
    rows, columns, _ = unit.shape
    boxes = boxes / torch.tensor([columns, rows] * 2)
    edges = ((boxes == 0) | (boxes == 1)).sum(1)
    # A life grows with the cluster's area. Dividing by its side leaves small objects a chance.
    salience = lives.float().clamp(min=0) / (sizes * rows * columns).sqrt()
    return boxes, salience * edge_discount**edges / full_salience
