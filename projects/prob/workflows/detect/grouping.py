"""Group boxes by their appearance."""

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1e-9)


def group_by_appearance(
    appearances: np.ndarray, scores: np.ndarray, max_distance: float = 0.68, mean_shrinkage: int = 20
) -> list[np.ndarray]:
    """The rows of each group, by falling sum of scores. Within a group the most typical come first.

    Args:
        appearances: (boxes, channels).
        max_distance: The mean cosine distance up to which two groups are joined.
        mean_shrinkage: The mean of all boxes is taken as if so many more were 0, since few say little of it.
    """
    if len(scores) < 2:
        return [np.arange(1)] * len(scores)
    # What all the boxes share, such as the look of a microscope slide, should not make them one group.
    appearances = _unit(appearances)
    appearances = _unit(appearances - appearances.sum(0) / (len(scores) + mean_shrinkage))
    distances = squareform(1 - appearances @ appearances.T, checks=False).clip(min=0)
    labels = fcluster(linkage(distances, "average"), max_distance, "distance")
    groups = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    groups.sort(key=lambda rows: -scores[rows].sum())
    return [
        rows[np.argsort(-appearances[rows] @ appearances[rows].mean(0), kind="stable")] for rows in groups
    ]
