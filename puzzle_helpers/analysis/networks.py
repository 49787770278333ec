"""A small network as a probe."""

from collections.abc import Sequence

import torch
from torch.nn.functional import softplus

from puzzle_helpers.arrays import Array
from puzzle_helpers.cache import cached
from puzzle_helpers.loop import tensor, train
from puzzle_helpers.puzzle.head import Head
from puzzle_helpers.puzzle.together import Heads


@cached
def network(rows: Array, labels: Array, hidden: tuple[int, ...]) -> Head:
    """A ReLU network with one logit: the start and the epoch that do best on a held-out tenth."""
    points, signs = tensor(rows), tensor(2 * labels[:, None] - 1)
    width = points.shape[1]
    steepness = torch.tensor(_steepness(width, hidden))[:, None, None]
    heads = Heads([Head([width, *hidden, 1]).float() for _ in steepness])
    heads.weights[0] *= steepness
    heads.biases[0] *= 1.5 * steepness
    held = torch.randperm(len(signs)) < len(signs) / 10
    best, record = heads.split()[0], -1.0

    def loss(batch: torch.Tensor, truth: torch.Tensor) -> torch.Tensor:
        return softplus(-truth * heads.run(batch)).mean()

    @torch.no_grad()
    def look() -> None:
        nonlocal best, record
        right, start = (heads.run(points[held]) * signs[held] > 0).float().mean((1, 2)).max(0)
        if right >= record:
            best, record = heads.split()[start], right.item()

    train(
        heads.parameters(),
        loss,
        (points[~held], signs[~held]),
        steps=2_000,
        batch_size=128,
        rate=0.07 if width <= 3 and len(hidden) == 1 else 0.01,
        seed=0,
        after_epoch=look,
    )
    return best


def _steepness(width: int, hidden: Sequence[int]) -> list[float]:
    """In few dimensions the detail may be fine, so there a network also gets steeper starts. A
    large one has hinges enough, and takes only the middle start."""
    if width > 3:
        return [1.0]
    return [1.0, 3.0, 6.0] if sum(hidden) <= 128 else [3.0]
