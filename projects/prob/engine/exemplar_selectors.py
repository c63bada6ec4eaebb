"""Ways to choose a class's exemplars. ``exemplars.strategy`` names one.

A selector is called with one class's ``Candidate``s, how many to keep, and a NumPy generator. It returns the
chosen ones, best first, under the reason that ``memory.json`` gives for them. Its ``needs``, by default both,
says which of a candidate's ``objectness`` and ``embedding`` the model must fill in.
"""

import numpy as np
from mmengine.registry import Registry

from ..datasets.protocol.memory import Candidate, Selector
from ..errors import registered

EXEMPLAR_SELECTORS = Registry("exemplar selector", scope="prob_owod")


def build_selector(strategy: str | dict) -> Selector:
    """From a registered name, or a config with its ``type`` and arguments."""
    config = {"type": strategy} if isinstance(strategy, str) else dict(strategy)
    return registered(EXEMPLAR_SELECTORS.module_dict, config.pop("type", None), "`exemplars.strategy`")(
        **config
    )


def needs_of(selector: Selector) -> tuple[str, ...]:
    """The fields of ``Candidate`` that the model must fill in."""
    return getattr(selector, "needs", ("objectness", "embedding"))


@EXEMPLAR_SELECTORS.register_module("objectness")
class ObjectnessSelector:
    """The paper's: half with the highest objectness, which are typical, and half with the lowest."""

    needs = ("objectness",)

    def __call__(
        self, candidates: list[Candidate], count: int, rng: np.random.Generator
    ) -> dict[str, list[Candidate]]:
        ranked = sorted(candidates, key=lambda candidate: -(candidate.objectness or 0))
        return {
            "highest objectness": ranked[: count - count // 2],
            "lowest objectness": ranked[::-1][: count // 2],
        }


@EXEMPLAR_SELECTORS.register_module("random")
class RandomSelector:
    """The paper's PROB-IL ablation."""

    needs = ()

    def __call__(
        self, candidates: list[Candidate], count: int, rng: np.random.Generator
    ) -> dict[str, list[Candidate]]:
        return {"random": [candidates[index] for index in rng.permutation(len(candidates))[:count]]}


@EXEMPLAR_SELECTORS.register_module("herding")
class HerdingSelector:
    """iCaRL's (Rebuffi et al., 2017): each exemplar brings their mean embedding nearest the class's."""

    def __call__(
        self, candidates: list[Candidate], count: int, rng: np.random.Generator
    ) -> dict[str, list[Candidate]]:
        embeddings = np.array([candidate.embedding for candidate in candidates], float)
        embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True).clip(min=1e-12)
        mean, chosen = embeddings.mean(0), list[int]()
        while len(chosen) < count:
            # Of unit vectors, the nearest to what the sum still lacks is the one most aligned with it.
            alignment = embeddings @ ((len(chosen) + 1) * mean - embeddings[chosen].sum(0))
            alignment[chosen] = -np.inf
            chosen.append(int(alignment.argmax()))
        return {"herding": [candidates[index] for index in chosen]}
