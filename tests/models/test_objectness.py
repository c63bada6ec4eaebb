import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist

from prob_owod.errors import InputError
from prob_owod.models.objectness import ProbObjectnessHead

D = 12


def embeddings(kind, rng):
    if kind == "fewer than dimensions":
        return rng.normal(size=(1, 4, D))
    if kind == "rank 3":
        return rng.normal(size=(2, 20, 3)) @ np.random.default_rng(0).normal(size=(3, D))
    values = rng.normal(2, 3, size=(2, 20, D))
    if kind == "layer norm":
        values = (values - values.mean(-1, keepdims=True)) / values.std(-1, keepdims=True)
    return values


@pytest.mark.parametrize("momentum", [0.1, 1.0])  # 1 leaves nothing of the identity that it starts from
@pytest.mark.parametrize("kind", ["full rank", "layer norm", "rank 3", "fewer than dimensions"])
def test_full_gaussian_against_scipy(kind, momentum):
    rng = np.random.default_rng(1)
    head = ProbObjectnessHead(D, "full", momentum=momentum)
    mean, covariance = np.zeros(D), np.eye(D)
    for _ in range(30):
        batch = embeddings(kind, rng)
        rows = batch.reshape(-1, D)
        mean = (1 - momentum) * mean + momentum * rows.mean(0)
        covariance = (1 - momentum) * covariance + momentum * np.cov(rows.T, bias=True)
        inverse = np.linalg.inv(covariance + 0.01 * np.trace(covariance) / D * np.eye(D))
        queries = torch.tensor(batch, dtype=torch.float32, requires_grad=True)
        distances = head(queries)
        expected = cdist(rows, mean[None], "mahalanobis", VI=inverse)[:, 0] ** 2
        np.testing.assert_allclose(distances.detach().flatten(), expected, rtol=1e-3)
    if momentum == 1 and kind != "full rank":
        assert np.linalg.matrix_rank(covariance) < D

    # No gradient runs through the statistics, so it is that of a fixed quadratic form.
    distances.sum().backward()
    np.testing.assert_allclose(queries.grad.reshape(-1, D), 2 * (rows - mean) @ inverse, rtol=1e-2, atol=1e-3)

    others = rng.normal(size=(5, D))
    expected = cdist(others, mean[None], "mahalanobis", VI=inverse)[:, 0] ** 2
    np.testing.assert_allclose(head.eval()(torch.tensor(others)), expected, rtol=1e-3)
    np.testing.assert_allclose(head.covariance, covariance, atol=1e-4)


def test_diagonal_gaussian_is_a_batch_norm():
    torch.manual_seed(0)
    head, norm = ProbObjectnessHead(D), torch.nn.BatchNorm1d(D, affine=False)
    for training in (True, True, False):
        queries = torch.randn(2, 9, D, requires_grad=True)
        ours = head.train(training)(queries).flatten()
        theirs = norm.train(training)(queries.flatten(0, 1)).norm(dim=1) ** 2
        torch.testing.assert_close(ours, theirs)
        torch.testing.assert_close(*(torch.autograd.grad(output[3], queries) for output in (ours, theirs)))


def test_identity_gaussian_and_the_temperature():
    head = ProbObjectnessHead(256, "identity")
    distance = head(torch.ones(1, 1, 256))
    assert distance.item() == 256
    assert head.objectness(distance).item() == pytest.approx(0.2725, abs=1e-4)


@pytest.mark.parametrize("gaussian", ["diagonal", "full", "identity"])
def test_identical_queries_under_autocast_give_finite_float32(gaussian):
    with torch.autocast("cpu", torch.bfloat16):
        distances = ProbObjectnessHead(D, gaussian, momentum=1.0)(torch.ones(2, 3, D, dtype=torch.bfloat16))
    assert distances.dtype == torch.float32
    assert distances.isfinite().all()


def test_a_misspelt_gaussian_is_refused():
    with pytest.raises(InputError, match="diagonal"):
        ProbObjectnessHead(D, "diag")
