"""Compare settings for Task 3's codes: `python tests/tuning.py grown|evolved|shares [PUZZLE]`.

It runs the notebook's own functions, fits on four fifths of train and scores on the rest, with
seeds that the report does not use. It never sees test. Add a row to try another setting.
"""

import sys

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from support import definitions

from puzzle_helpers import Puzzle, load_puzzle
from puzzle_helpers.analysis.probes import strongest
from puzzle_helpers.arrays import Splits
from puzzle_helpers.training.shares import most_shares, secret_shares

SEEDS = range(100, 105)
CANDIDATES = {  # The first of each is the notebook's.
    "grown": [{}, {"penalty": 1.5, "squeeze": 0.0012}],
    "evolved": [{}, {"hunt": 1.0}],
    "shares": [{}, {"quiet": False}],
}


def validation_puzzle(source):
    whole = load_puzzle(source)
    texts, labels, embeddings = (
        Splits(*np.split(part.train, [len(part.train) * 4 // 5]))
        for part in (whole.texts, whole.labels, whole.embeddings)
    )
    puzzle = Puzzle(whole.features, texts, labels, whole.head)
    puzzle.embeddings = embeddings
    return puzzle


def measure(code, settings, puzzle):
    labels, column = puzzle.labels_of("country"), puzzle.index("country")
    task = definitions("task3_warp", puzzle=puzzle, odd="country", column=column, labels=labels)
    if code == "grown":
        history = task.grown_run(SEEDS, settings)
        prints = pd.DataFrame(map(task.fingerprint, history[max(history)]), SEEDS).T
        return pd.concat([prints, task.grade_grown(prints)[1].to_frame("meets every target").T])
    if code == "evolved":
        return pd.DataFrame(map(task.trial, task.evolved_run(SEEDS, **settings)), SEEDS)
    heads = (secret_shares(puzzle, "country", most_shares(puzzle), n, **settings) for n in SEEDS)
    probes = "quadratic", "trees", "svm"
    rows = [[strongest(probe, head.activations(), labels) for probe in probes] for head in heads]
    return pd.DataFrame(rows, SEEDS, probes)


if __name__ == "__main__":
    code, *source = sys.argv[1:]
    puzzle = validation_puzzle(source[0] if source else None)
    tables = Parallel(-1)(delayed(measure)(code, each, puzzle) for each in CANDIDATES[code])
    for settings, table in zip(CANDIDATES[code], tables, strict=True):
        print(settings, table.to_string(float_format="{:.3f}".format), sep="\n")
