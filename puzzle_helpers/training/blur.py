"""Noise for training that looks like the ways in which sentences really differ."""

import numpy as np
import torch

from puzzle_helpers.loop import tensor
from puzzle_helpers.puzzle.puzzle import Puzzle

STRONGEST = 1.2  # Each row's blur has a random strength, from none up to this.


class Blur:
    """Adds to each embedding another training sentence's, less what its labels explain.
    The labels stay the same, and a head can less easily learn the sentences by heart."""

    def __init__(self, puzzle: Puzzle) -> None:
        embeddings, labels = puzzle.embeddings.train, puzzle.labels.train
        terms = np.column_stack([labels, np.ones(len(labels))])
        explained = terms @ (np.linalg.pinv(terms) @ embeddings)
        self.residues = tensor(embeddings - explained)

    def __call__(self, rows: torch.Tensor) -> torch.Tensor:
        others = torch.randint(len(self.residues), (len(rows),))
        strengths = STRONGEST * torch.rand(len(rows), 1)
        return torch.addcmul(rows, strengths, self.residues.index_select(0, others))
