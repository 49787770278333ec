"""Heads like the official one, trained from random weights: with a radius code, or with none."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from scipy.special import expit

from puzzle_helpers.arrays import Array
from puzzle_helpers.cache import cached
from puzzle_helpers.puzzle.head import Head
from puzzle_helpers.puzzle.puzzle import Puzzle
from puzzle_helpers.training.blueprint import free_directions
from puzzle_helpers.training.construct import linear_scores
from puzzle_helpers.training.descent import learn_code, learn_labels, noisy_copies
from puzzle_helpers.training.planting import add_reader

INNER, OUTER = 0.45, 1.55


def plain_head(puzzle: Puzzle, seed: int) -> Puzzle:
    """An ordinary head, which hides nothing."""
    result = _plain(puzzle.embeddings.train, puzzle.labels.train, puzzle.head.sizes, seed)
    return puzzle.with_head(Head.from_weights(result))


def radius_head(puzzle: Puzzle, planes: Mapping[str, tuple[str, str]], seed: int) -> Puzzle:
    """A head that stores each key of `planes` as the radius in the plane of two other features."""
    columns = [[puzzle.index(name) for name in (key, *pair)] for key, pair in planes.items()]
    inputs = puzzle.embeddings.train, puzzle.labels.train
    result = _radius(*inputs, columns, puzzle.head.sizes, puzzle.layer, seed)
    return puzzle.with_head(Head.from_weights(result))


@cached
def _plain(embeddings: Array, labels: Array, sizes: tuple[int, ...], seed: int) -> Any:
    # A linear probe labels the copies. From a few hundred true labels the head would memorise.
    copies, scores = noisy_copies(embeddings, labels, seed)[0], linear_scores(embeddings, labels)
    return learn_labels(
        copies, expit(copies @ scores["weight"].T + scores["bias"]), sizes, 1_500, seed
    )


@cached
def _radius(
    embeddings: Array,
    labels: Array,
    planes: list[list[int]],
    sizes: tuple[int, ...],
    layer: int,
    seed: int,
) -> Any:
    free = free_directions(embeddings, labels, planes[0][0], seed)[:, 2:]
    copies, truth = noisy_copies(embeddings, labels, seed)
    jitter = (copies - embeddings.mean(0)) @ free
    signs = 2.0 * truth - 1 + 0.2 * jitter
    carried = [
        signs[:, pair] * np.where(truth[:, [hidden]], INNER, OUTER) for hidden, *pair in planes
    ]
    code = np.column_stack([*carried, 0.6 * np.delete(signs, np.ravel(planes), axis=1)])
    weights, front = np.ones(code.shape[1]), sizes[: layer + 2]
    *body, (weight, bias) = learn_code(copies, truth, jitter, code, weights, front, 4_000, seed)
    body.append((weight, bias + 4))
    torch.manual_seed(seed)
    return add_reader(body, [(code + 4, truth)], sizes, layer, 2 * len(planes), 0.3, 0.5)
