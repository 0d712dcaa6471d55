"""The loss of a softmax over items, or over a sample of them.

loss = -sum_n w_n ln p_n        p_n = exp(s_n . e_t) / (exp(s_n . e_t) + sum_{j != t} exp(s_n . e_j) / chance_j)

State n has the target t. j runs over the candidates, each of which was drawn with some chance, or is any item.
"""

import math
from typing import Any

import torch
from torch import Tensor

LOGITS_AT_ONCE = {"cpu": 2**19, "cuda": 2**26}
"""On a CPU this many stay in the cache, from being computed until their gradient is known."""
ROW_STEP = 128
"""A block has a multiple of this many states. Fewer would not repay reading the candidates' vectors."""


class SoftmaxLoss(torch.autograd.Function):
    """It finds the gradient along with the loss, a block of states at a time, so no logit is kept or found twice."""

    @staticmethod
    def forward(
        context: Any,
        states: Tensor,
        candidates: Tensor,
        own_logits: Tensor,
        columns: Tensor,
        corrections: Tensor,
        weights: Tensor,
        precision: torch.dtype,
    ) -> Tensor:
        """The logit of state n's target is `own_logits[n]`, and it takes the place of candidate `columns[n]`."""
        to_states, to_candidates = (
            torch.empty_like(states),
            torch.zeros_like(candidates.T, memory_format=torch.contiguous_format),
        )
        chances = torch.empty_like(own_logits)
        weighted = (states * weights[:, None]).to(precision)
        states, candidates, corrections, own = (t.to(precision) for t in (states, candidates, corrections, own_logits))
        across = candidates.T.contiguous()
        size = ROW_STEP * math.ceil(LOGITS_AT_ONCE[states.device.type] / (ROW_STEP * len(candidates)))
        rows = torch.arange(size, device=states.device)
        for first in range(0, len(states), size):
            block = slice(first, first + size)
            logits = torch.addmm(corrections, states[block], across)
            at_targets = rows[: len(logits)], columns[block]
            logits[at_targets] = own[block]
            p = torch.softmax(logits, 1, out=logits)
            chances[block] = p[at_targets]
            p[at_targets] = 0
            to_states[block] = p @ candidates
            to_candidates += weighted[block].T @ p
        context.save_for_backward(to_states * weights[:, None], to_candidates.T, (chances - 1) * weights)
        return -(weights * chances.clamp(min=torch.finfo(precision).tiny).log()).sum()

    @staticmethod
    def backward(context: Any, outer: Tensor) -> tuple[Tensor | None, ...]:
        return *(outer * gradient for gradient in context.saved_tensors), None, None, None, None
