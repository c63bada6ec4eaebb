"""timm's attention, one head at a time. PyTorch's own CPU kernel is slow in bfloat16."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn


def _attend(attention: Any, tokens: Tensor, **options: Any) -> Tensor:
    if not (tokens.is_cpu and torch.is_autocast_enabled("cpu")):
        return type(attention).forward(attention, tokens, **options)
    projected = attention.qkv(tokens).unflatten(-1, (3, attention.num_heads, -1))
    queries, keys, values = projected.permute(2, 0, 3, 1, 4).flatten(1, 2).contiguous()
    heads = zip(attention.q_norm(queries) * attention.scale, attention.k_norm(keys), values, strict=True)
    mixed = torch.stack([(query @ key.T).softmax(-1) @ value for query, key, value in heads])
    return attention.proj(mixed.unflatten(0, (len(tokens), -1)).transpose(1, 2).flatten(2))


def attend_by_head(transformer: nn.Module) -> None:
    """Under autocast on a CPU, a head's scores then stay in the cache. Only this one model changes."""
    import timm

    for module in transformer.modules():
        # `_attend` knows neither timm's other kinds of attention, nor this one's gate and inner norm.
        plain = type(module) is timm.layers.Attention and isinstance(module.norm, nn.Identity)
        if plain and getattr(module, "gate", None) is None:
            module.forward = partial(_attend, module)
