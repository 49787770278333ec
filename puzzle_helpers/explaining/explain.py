"""`explain`: from any source to the code of each hidden feature."""

import copy
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from torch import nn

from puzzle_helpers.arrays import Splits
from puzzle_helpers.errors import PuzzleError, PuzzleWarning
from puzzle_helpers.explaining.data import numbers, read_archive, split_labels
from puzzle_helpers.explaining.layer import Layer
from puzzle_helpers.explaining.model import Model
from puzzle_helpers.explaining.result import Code, Explanation
from puzzle_helpers.loading import load_puzzle
from puzzle_helpers.puzzle.puzzle import Puzzle


def explain(
    source: Any, inputs: Any = None, labels: Any = None, *, layer: int | str | None = None
) -> Explanation:
    """Which features are not linear, where, in what shape, and whether the model uses it.

    Give a `Puzzle` or its folder; a torch module, its inputs and labels; activations and labels;
    or an .npz file of those. Without `layer` it sweeps them all. See docs/explain.md.
    """
    if isinstance(source, str | Path | Puzzle):
        if inputs is not None or labels is not None:
            raise PuzzleError("a puzzle or a file brings its own inputs and labels")
        if isinstance(source, Puzzle) or Path(source).suffix != ".npz":
            return _puzzle(source if isinstance(source, Puzzle) else load_puzzle(source, 0), layer)
        source, labels = read_archive(Path(source).expanduser())
    if isinstance(source, nn.Module):
        if inputs is None or labels is None:
            raise PuzzleError("a module needs both inputs and labels")
        return _module(Model(source, inputs), labels, layer)
    if (inputs is None) == (labels is None) or layer is not None:
        raise PuzzleError("activations need labels, and take neither inputs nor a layer")
    activations = numbers(source, "activations")
    if activations.ndim not in (2, 3) or not activations.size:
        raise PuzzleError(f"the activations must be (rows, units), not {activations.shape}")
    model = Model(nn.Sequential(nn.Identity()), activations)
    features = split_labels(inputs if labels is None else labels, model.count)
    return _sweep(model, {None: "0"}, *features, answers=None)


def _puzzle(puzzle: Puzzle, layer: Any) -> Explanation:
    layers = {number: f"layers.{2 * number + 1}" for number in range(puzzle.head.depth)}
    if layer is not None and layer not in layers:
        raise PuzzleError(f"there is no layer {layer!r}: choose from {list(layers)}")
    model = Model(copy.deepcopy(puzzle.head).double(), np.vstack(puzzle.embeddings))
    rows = Splits(*np.split(np.arange(model.count), [len(puzzle.labels.train)]))
    chosen = {number: name for number, name in layers.items() if layer in (None, number)}
    return _sweep(model, chosen, list(puzzle.features), puzzle.labels, rows, puzzle.answers())


def _module(model: Model, labels: Any, layer: Any) -> Explanation:
    features, labels, rows = split_labels(labels, model.count)
    layers = {name: name for name in (model.layers() if layer is None else [str(layer)])}
    model.activations(next(iter(layers)), np.arange(2))  # A bad layer fails before the long wait.
    if (width := model.logits(np.arange(2)).shape[1]) != len(features):
        message = f"the model gives {width} outputs for {len(features)} labels: no swap test is run"
        warnings.warn(message, PuzzleWarning, stacklevel=3)
        return _sweep(model, layers, features, labels, rows, None)
    logits = rows.map(model.logits)
    if logits.train.min() >= 0 and logits.train.max() <= 1:
        raise PuzzleError("the model must give logits, but its outputs all lie between 0 and 1")
    return _sweep(model, layers, features, labels, rows, logits.map(lambda part: part > 0))


def _sweep(
    model: Model,
    layers: dict[Any, str],
    features: list[str],
    labels: Splits,
    rows: Splits,
    answers: Splits | None,
) -> Explanation:
    """Of a feature's codes we keep the model's own before a probe's, then the smallest."""
    truth = {feature: labels.columns(column) for column, feature in enumerate(features)}
    codes: dict[str, list[Code]] = {feature: [] for feature in features}
    scores = pd.DataFrame(index=features)
    for title, name in layers.items():
        layer = Layer(model, name, rows, truth, answers)
        judged = pd.DataFrame.from_dict(layer.scores, orient="index")
        scores["activations" if title is None else f"layer {title}"] = judged.linear
        for feature in judged.index[judged.verdict == "hidden"]:
            settled = any(code.reader == "model" for code in codes[feature])
            if (feature in layer.decides or not settled) and (code := layer.code(feature, title)):
                codes[feature].append(code)
    if answers:
        scores["model"] = judged.model
    best = {
        feature: min(found, key=lambda code: (code.reader != "model", code.directions))
        for feature, found in codes.items()
        if found
    }
    return Explanation(best, scores)
