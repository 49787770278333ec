"""Training heads from random weights on the raw embeddings, under a loss of the notebook's."""

from collections.abc import Callable, Sequence
from itertools import count

import numpy as np
import torch
from torch.nn.functional import embedding

from puzzle_helpers.loop import tensor, train
from puzzle_helpers.puzzle.head import Head
from puzzle_helpers.puzzle.puzzle import Puzzle
from puzzle_helpers.puzzle.together import Heads

SNAPSHOTS = 20


def grow(
    puzzle: Puzzle,
    loss: Callable[..., torch.Tensor],
    seeds: Sequence[int],
    steps: float,
    batch_size: int,
    rate: float,
) -> dict[int, list[Head]]:
    """A head for each seed, at some steps from the first to the last.

    `loss(heads, spares, rows, labels, done)` gives each head's loss. `spares` are linear read-outs
    of the layer in question, which train too and are thrown away; `done` runs from 0 to 1. A seed
    sets a head's starting weights and its order of sentences.
    """
    embeddings, labels = tensor(puzzle.embeddings.train), tensor(puzzle.labels.train)
    sizes, steps, starts, orders = puzzle.head.sizes, max(1, round(steps)), [], []
    for seed in seeds:
        torch.manual_seed(seed)
        starts.append(Head(sizes))
        orders.append(torch.randperm(len(labels)))
    blank = np.zeros((sizes[-1], sizes[puzzle.layer + 1])), np.zeros(sizes[-1])
    heads, spares = Heads(starts), Heads([Head.from_weights([blank])] * len(seeds))
    torch.manual_seed(0)
    marks = set(np.linspace(0, 1, SNAPSHOTS) ** 2.5 * steps // 1)  # The start is the busy part.
    history, clock = {}, count()

    def total(batch: torch.Tensor) -> torch.Tensor:
        if (step := next(clock)) in marks:
            history[step] = heads.split()
        rows, truth = (embedding(batch.T, table) for table in (embeddings, labels))
        return loss(heads, spares, rows, truth, step / steps).sum()

    data = [torch.stack(orders, 1)]
    weights = heads.parameters() + spares.parameters()
    train(weights, total, data, steps=steps, batch_size=batch_size, rate=rate, seed=0)
    return history | {steps: heads.split()}
