"""Fitting a polynomial to make few errors. No convex loss does that."""

import numpy as np
import torch

from puzzle_helpers.arrays import Array, Splits
from puzzle_helpers.loop import tensor, train


def error_counting(inputs: Splits, labels: Array, power: int = 1, caution: float = 1) -> Splits:
    """Scores from the best on train of many starts, under a smoothed count of errors.

    With `power` 1 each is a hyperplane in the columns. Above that, each is a weighted sum of
    powers of 64 linear functions: a polynomial with far fewer weights than it has monomials.
    A false yes counts as `caution` errors.
    """
    points, test = (tensor(np.column_stack([rows, np.ones(len(rows))])) for rows in inputs)
    signs, width = tensor(2 * labels[:, None] - 1), points.shape[1]
    costs = torch.where(signs > 0, 1.0, caution)
    starts, units = (64, 1) if power == 1 else (4, 64)
    inner = (torch.randn(width, starts * units) / width**0.5).requires_grad_()
    outer = (torch.randn(starts, units) / units).requires_grad_()

    def logits(rows: torch.Tensor) -> torch.Tensor:
        if power == 1:
            return rows @ inner
        return ((rows @ inner).unflatten(1, outer.shape) ** power * outer).sum(2)

    def loss(rows: torch.Tensor, truth: torch.Tensor, cost: torch.Tensor) -> torch.Tensor:
        return (cost * torch.sigmoid(-truth * logits(rows))).mean()

    weights, rate = ([inner], min(0.3, 1.5 / width**0.5)) if power == 1 else ([inner, outer], 0.02)
    train(weights, loss, (points, signs, costs), steps=500, batch_size=512, rate=rate, seed=0)
    with torch.no_grad():
        best = (costs * (logits(points) * signs > 0)).sum(0).argmax()
        return Splits(logits(points)[:, best].numpy(), logits(test)[:, best].numpy())
