"""Small puzzles with planted answers, which need no encoder."""

import numpy as np

from puzzle_helpers import Head, Puzzle
from puzzle_helpers.arrays import Splits


def halves(array):
    return Splits(array[: len(array) // 2], array[len(array) // 2 :])


def as_puzzle(names, embeddings, labels, head, layer=2):
    texts = np.array([f"sentence {n}" for n in range(len(labels))], dtype=object)
    puzzle = Puzzle(tuple(names), halves(texts), halves(labels), head, layer)
    puzzle.embeddings = halves(embeddings.astype(np.float32))
    return puzzle


def synthetic_puzzle(features=6, rows=4000, hidden=(64, 64, 64, 64)):
    """An untrained head over embeddings in which every feature is linear."""
    rng = np.random.default_rng(1)
    labels = rng.integers(2, size=(rows, features))
    directions = np.linalg.qr(rng.normal(size=(48, features)))[0].T
    embeddings = ((2 * labels - 1) @ directions + 0.25 * rng.normal(size=(rows, 48))) / 3
    return as_puzzle("abcdefgh"[:features], embeddings, labels, Head([48, *hidden, features]))


def wide_puzzle():
    """The same, with embeddings as wide as the official puzzle's."""
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=(4000, 8))
    points = labels @ rng.normal(size=(8, 384)) + rng.normal(size=(4000, 384))
    return as_puzzle("abcdefgh", points / 20, labels, Head())


def diamond_puzzle():
    """Layer 0 holds (x, y, z); the model says "inner" when |x|/1 + |y|/2 < 1. It ignores "lost"."""
    rng = np.random.default_rng(2)
    labels = rng.integers(2, size=(4000, 5))
    points = (2.0 * labels[:, :3] - 1) * rng.uniform(0.85, 1.15, size=(4000, 3))
    points[:, :2] *= np.where(labels[:, [3]], 0.4, 1.6)
    both_ways = np.vstack([np.eye(3), -np.eye(3)])
    output = np.vstack([both_ways.T, [-1, -0.5, 0, -1, -0.5, 0], [0, 0, 1, 0, 0, -1]])
    weights = [
        (np.eye(3), np.full(3, 20.0)),
        (both_ways, -20 * both_ways.sum(1)),
        (output, np.array([0, 0, 0, 1.0, 0])),
    ]
    return as_puzzle(
        ["x", "y", "z", "inner", "lost"], points, labels, Head.from_weights(weights), 0
    )
