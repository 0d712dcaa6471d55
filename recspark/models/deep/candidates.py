"""The sample of items that a softmax spans in training, in place of a large catalogue."""

import numpy as np
import torch
from torch import Tensor

from recspark.models.ratings import Array, Ratings


def appeal_of(likes: Ratings) -> Array:
    """How readily each item is drawn. The popular ones weigh most in a softmax, and the rare must still appear."""
    return np.sqrt(likes.item_counts + 1, dtype=np.float32)


def draw_candidates(appeal: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`count` distinct items, and -ln of each one's chance of being drawn, which is in proportion to its `appeal`.

    This is priority sampling, under which a sum weighted by 1 / chance is unbiased. The item that just missed
    comes last, with no weight: it is the spare column, which a target that was not drawn can take.
    """
    priorities, items = (appeal / (1 - torch.rand_like(appeal))).topk(count + 1)
    corrections = (priorities[-1] / appeal[items]).log().clamp(min=0)
    corrections[-1] = -torch.inf
    return items, corrections


def columns_among(drawn: Tensor, n_items: int, targets: Tensor) -> Tensor:
    """Each target's place among the `drawn`, or the spare one."""
    columns = torch.full((n_items,), len(drawn) - 1, device=drawn.device)
    columns[drawn] = torch.arange(len(drawn), device=drawn.device)
    return columns[targets]
