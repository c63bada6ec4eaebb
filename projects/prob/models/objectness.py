"""Probabilistic objectness (Zohar et al., 2023, section 4.1)."""

import torch
from mmdet.registry import MODELS
from mmengine.dist import all_reduce
from torch import Tensor, nn

from ..errors import InputError

GAUSSIANS = ("diagonal", "full", "identity")


def _embedding(width: int, embedding_dims: int, start: float = 1.7) -> nn.Sequential:
    """Untrained, it puts every query about ``start`` from the centre along each axis, as background is."""
    last = nn.Linear(width // 2, embedding_dims)
    nn.init.constant_(last.bias, start)
    return nn.Sequential(nn.Linear(width, width // 2), nn.GELU(), last)


@MODELS.register_module()
class ProbObjectnessHead(nn.Module):
    """The squared Mahalanobis distance of each query from a Gaussian fitted to all queries.

    Args:
        embed_dims: D, the width of a query.
        gaussian: ``diagonal`` is a batch norm, as in the authors' release. ``full`` is the paper's
            algorithm: move the mean and covariance without gradients, then measure under them.
            ``identity`` has mean 0 and covariance I.
        temperature: T in the objectness ``exp(-T * distance / D)``.
        momentum: The weight of one batch in the running statistics.
        eps: Added to the variances of ``diagonal``.
        shrinkage: The share of the mean variance added to the diagonal of ``full``. Queries leave a
            LayerNorm, so without it their covariance is singular.
        embedding_dims: If given, two learned layers first take the queries to this width, which is then D.
            With ``identity``, the last layer's bias and weights are the Gaussian's mean and whitening.
    """

    mean: Tensor
    covariance: Tensor  # (D,) for diagonal, (D, D) for full

    def __init__(
        self,
        embed_dims: int = 256,
        gaussian: str = "diagonal",
        temperature: float = 1.3,
        momentum: float = 0.1,
        eps: float = 1e-5,
        shrinkage: float = 0.01,
        embedding_dims: int | None = None,
    ) -> None:
        super().__init__()
        if gaussian not in GAUSSIANS:
            raise InputError(f"`gaussian` is {gaussian!r}; choose one of {GAUSSIANS}.")
        if shrinkage <= 0:
            raise InputError(f"`shrinkage` is {shrinkage}; it must be above 0 to invert the covariance.")
        self.embedding = _embedding(embed_dims, embedding_dims) if embedding_dims else nn.Identity()
        embed_dims = embedding_dims or embed_dims
        self.embed_dims, self.gaussian, self.temperature = embed_dims, gaussian, temperature
        self.momentum, self.eps, self.shrinkage = momentum, eps, shrinkage
        if gaussian != "identity":
            self.register_buffer("mean", torch.zeros(embed_dims))
            self.register_buffer("covariance", (torch.eye if gaussian == "full" else torch.ones)(embed_dims))

    def forward(self, queries: Tensor) -> Tensor:
        """(..., D) to float32 distances (...). In training, each call moves the Gaussian one step."""
        with torch.autocast(queries.device.type, enabled=False):
            whitened = self.embedding(queries.float()).reshape(-1, self.embed_dims)
            if self.gaussian == "diagonal":
                whitened = self._whiten_diagonal(whitened)
            elif self.gaussian == "full":
                whitened = self._whiten_full(whitened)
            return whitened.square().sum(-1).view(queries.shape[:-1])

    def objectness(self, distance: Tensor) -> Tensor:
        """From distances to probabilities of the same shape."""
        return self.log_objectness(distance).exp()

    def log_objectness(self, distance: Tensor) -> Tensor:
        """Their logarithms."""
        return -self.temperature * distance / self.embed_dims

    def _whiten_diagonal(self, queries: Tensor) -> Tensor:
        if self.training:
            with torch.no_grad():
                self._update(queries.mean(0), queries.var(0))
        mean, variance = (None, None) if self.training else (self.mean, self.covariance)
        return nn.functional.batch_norm(queries, mean, variance, training=self.training, eps=self.eps)

    def _whiten_full(self, queries: Tensor) -> Tensor:
        if self.training:
            with torch.no_grad():
                self._update(queries.mean(0), queries.T.cov(correction=0))
        return (queries - self.mean) @ self.whitening()

    def whitening(self) -> Tensor:
        """For ``full``: the matrix that gives centred queries the covariance I."""
        covariance = self.covariance.clone()
        variances = covariance.diagonal()
        variances += (self.shrinkage * variances.mean()).clamp(min=1e-12)
        factor, identity = torch.linalg.cholesky(covariance), torch.eye(self.embed_dims).to(covariance)
        return torch.linalg.solve_triangular(factor, identity, upper=False).T

    def _update(self, mean: Tensor, covariance: Tensor) -> None:
        # Averaged over ranks, so that all hold the same Gaussian at every step.
        for running, batch in ((self.mean, mean), (self.covariance, covariance.contiguous())):
            all_reduce(batch, op="mean")
            running.lerp_(batch, self.momentum)
