"""The probes that we fit by gradient descent: networks, and polynomials that count errors."""

import numpy as np
import torch
from torch.nn.functional import softplus

from puzzle_helpers.arrays import Array, Splits
from puzzle_helpers.loop import tensor, train
from puzzle_helpers.puzzle.head import Head
from puzzle_helpers.puzzle.together import Heads


def network(inputs: Splits, labels: Array, hidden: tuple[int, ...]) -> Array:
    """Test answers of a ReLU network, at the epoch that does best on a tenth of train.

    In few dimensions the detail may be fine, so there we also try two steeper starts.
    """
    points, signs = tensor(inputs.train), tensor(2 * labels[:, None] - 1)
    width = points.shape[1]
    steepness = torch.tensor([1.0, 3.0, 6.0] if width <= 3 else [1.0])[:, None, None]
    heads = Heads([Head([width, *hidden, 1]) for _ in steepness])
    heads.weights[0] *= steepness
    heads.biases[0] *= 1.5 * steepness
    held = torch.randperm(len(signs)) < len(signs) / 10
    best: list[tuple[float, Array]] = [(-1.0, np.empty(0))]

    def loss(rows: torch.Tensor, truth: torch.Tensor) -> torch.Tensor:
        return softplus(-truth * heads.run(rows)).mean()

    @torch.no_grad()
    def look(epoch: int) -> None:
        right, start = (heads.run(points[held]) * signs[held] > 0).float().mean((1, 2)).max(0)
        if right >= best[-1][0]:
            best.append((right.item(), heads.run(tensor(inputs.test))[start, :, 0].numpy() > 0))

    rate = 0.07 if width <= 3 and len(hidden) == 1 else 0.01
    data = points[~held], signs[~held]
    weights = heads.parameters()
    train(weights, loss, data, steps=2_000, batch_size=128, rate=rate, seed=0, after_epoch=look)
    return best[-1][1]


def error_counting(inputs: Splits, labels: Array, power: int = 1) -> Array:
    """Test answers of the best on train of many starts, under a smoothed count of errors.

    With `power` 1 each is a hyperplane in the columns. Above that, each is a weighted sum of
    powers of 64 linear functions: a polynomial with far fewer weights than it has monomials.
    """
    points, test = (tensor(np.column_stack([rows, np.ones(len(rows))])) for rows in inputs)
    signs, width = tensor(2 * labels[:, None] - 1), points.shape[1]
    starts, units = (64, 1) if power == 1 else (4, 64)
    inner = (torch.randn(width, starts * units) / width**0.5).requires_grad_()
    outer = (torch.randn(starts, units) / units).requires_grad_()

    def logits(rows: torch.Tensor) -> torch.Tensor:
        if power == 1:
            return rows @ inner
        return ((rows @ inner).unflatten(1, outer.shape) ** power * outer).sum(2)

    def loss(rows: torch.Tensor, truth: torch.Tensor) -> torch.Tensor:
        return torch.sigmoid(-truth * logits(rows)).mean()

    weights, rate = ([inner], min(0.3, 1.5 / width**0.5)) if power == 1 else ([inner, outer], 0.02)
    train(weights, loss, (points, signs), steps=500, batch_size=512, rate=rate, seed=0)
    with torch.no_grad():
        return logits(test)[:, (logits(points) * signs > 0).sum(0).argmax()].numpy() > 0
