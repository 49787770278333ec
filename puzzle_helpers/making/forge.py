"""`puzzle-helpers forge`: a new puzzle folder to hand out, and its answer key elsewhere."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from puzzle_helpers.analysis.audit import audit
from puzzle_helpers.analysis.subspace import pca
from puzzle_helpers.analysis.verdict import solve
from puzzle_helpers.arrays import Array, Splits
from puzzle_helpers.errors import PuzzleError, ShapeNotReached
from puzzle_helpers.explaining.explain import explain
from puzzle_helpers.making.disguise import DECOYS, disguise
from puzzle_helpers.making.heads import plain_head, radius_head
from puzzle_helpers.making.sentences import FEATURES, practice_sentences
from puzzle_helpers.plots import clouds
from puzzle_helpers.plots.style import png
from puzzle_helpers.puzzle.dataset import MIN_PER_CLASS, Dataset, check_classes, read_dataset
from puzzle_helpers.puzzle.folder import MIN_TEST, MIN_TRAIN, write_folder
from puzzle_helpers.puzzle.head import OFFICIAL_HIDDEN, Head
from puzzle_helpers.puzzle.official import FILES
from puzzle_helpers.puzzle.puzzle import Puzzle
from puzzle_helpers.storage import replace_all, scratch
from puzzle_helpers.training.planting import lost_accuracy, plant
from puzzle_helpers.training.shapes import SHAPES
from puzzle_helpers.training.shares import most_shares, secret_shares

CHOICES = (*SHAPES, "radius", "none", "shares")
_PUZZLE_FILES = [*FILES, "README.md"]
_KEY_FILES = ["answer.json", "answer.png", "index.html"]

# The same words for every puzzle of a size, so that they give nothing away.
_SHEET = """\
# A representation puzzle

`model.pt` answers {count} yes-or-no questions about a sentence; `feature_names.json` names them.
Its input is the sentence's embedding from `{encoder}`.
It is a stack of linear layers with ReLUs between them, of sizes {sizes}.

Look at hidden layer {layer} (counting from 0), after its ReLU: `head.layers[:{end}]`.

1. Is there a feature that the model knows, but that no linear probe reads at this layer? Which?
2. How is it stored? Show that the model uses what you found.
3. Train a model that stores a feature in a stranger way.

Fit on `data/train.jsonl`, and report on `data/test.jsonl`. To start, install torch and
sentence-transformers, and run this in the puzzle's folder:

```python
import json
from itertools import pairwise

import torch
from sentence_transformers import SentenceTransformer
from torch import nn

head = nn.Module()
steps = [step for pair in pairwise([{sizes}]) for step in (nn.Linear(*pair), nn.ReLU())]
head.layers = nn.Sequential(*steps[:-1])
head.load_state_dict(torch.load("model.pt", weights_only=True))

rows = [json.loads(line) for line in open("data/train.jsonl")]
encoder = SentenceTransformer("{encoder}")
embeddings = torch.tensor(encoder.encode([row["text"] for row in rows]))
labels = torch.tensor([row["labels"] for row in rows])
activations = head.layers[:{end}](embeddings).detach()  # a row for each sentence
print("accuracy:", ((head.layers(embeddings) > 0) == labels).float().mean(0))
```

This puzzle imitates BlueDot Impact's: https://github.com/SamDower/bluedot-tais-puzzle
"""


def forge(
    feature: str | None,
    shape: str,
    seed: int,
    out: Path,
    data: Path | None = None,
    key: Path | None = None,
    force: bool = False,
    text: str = "",
    features: Sequence[str] = (),
    progress: Callable[[str], None] = lambda line: None,
) -> Path:
    """Write the puzzle to `out` and the answer key to `key`, and return the key's folder."""
    out = out.resolve()
    key = key.resolve() if key else out.with_name(f"{out.name}-key")
    if out.is_relative_to(key) or key.is_relative_to(out):
        raise PuzzleError(f"{key}: the answer key must be apart from the puzzle's folder")
    places = {out: _PUZZLE_FILES, key: _KEY_FILES}
    for folder, ours in places.items():
        _check_free(folder, ours, force, data)
    if shape not in CHOICES:
        raise PuzzleError(f"there is no shape {shape!r}; choose from {', '.join(CHOICES)}")
    if feature is None and shape != "none":
        raise PuzzleError(f"name the feature to store as {shape} with --feature")
    if data:
        dataset = read_dataset(data, MIN_TRAIN + MIN_TEST, features, text)
        progress(f"Read {data}: {dataset.summary}")
        blank = _split(dataset, seed, data)
    elif text or features:
        raise PuzzleError("--text and --features name columns of a file; give it with --data")
    else:
        blank = Puzzle(FEATURES, *practice_sentences(seed), Head())
    feature = blank.features[blank.index(feature)] if feature else None
    hidden = None if shape == "none" else feature
    progress(f"Encoding {sum(map(len, blank.texts)):,} sentences, unless they are cached")
    _ = blank.embeddings
    progress("Training and checking the head")
    puzzle, carriers = hide(blank, hidden, shape, seed)
    progress("Making the answer key")

    answer: dict[str, Any] = {"feature": hidden, "shape": shape, "seed": seed}
    answer |= {"shares_plane_with": carriers, "accuracy": puzzle.accuracy()}
    answer["audit"] = audit(puzzle, hidden) if hidden else None
    with scratch(out.parent) as stage:
        write_folder(puzzle, stage / "puzzle")
        (stage / "puzzle" / "README.md").write_text(_task_sheet(puzzle))
        _write_key(puzzle, answer, stage / "key")
        moves: dict[Path, Path] = {}
        for (folder, ours), new in zip(places.items(), ("puzzle", "key"), strict=True):
            _check_free(folder, ours, force, data)  # Again: training took a while.
            moves |= {stage / new / name: folder / name for name in ours}
        replace_all(moves, stage)
    return key


def hide(blank: Puzzle, feature: str | None, shape: str, seed: int) -> tuple[Puzzle, list[str]]:
    """A disguised head that hides the feature, and the features that share its plane, if any."""
    *front, reader, outputs = blank.head.sizes
    blank = blank.with_head(Head([*front, reader - DECOYS, outputs]))
    carriers: list[str] = []
    if feature is None:
        puzzle = plain_head(blank, seed)
    elif shape == "radius":
        others = [name for name in blank.features if name != feature]
        if len(others) < 2:
            raise PuzzleError("the radius needs two other features for its plane")
        carriers = [others[n] for n in np.random.default_rng(seed).permutation(len(others))[:2]]
        puzzle = radius_head(blank, {feature: (carriers[0], carriers[1])}, seed)
    elif shape == "shares":
        puzzle = secret_shares(blank, feature, most_shares(blank), seed)
    else:
        puzzle = plant(blank, feature, SHAPES[shape], seed).puzzle
    puzzle = puzzle.with_head(disguise(puzzle.head, puzzle.embeddings.train, puzzle.layer, seed))
    if shortfall := lost_accuracy(puzzle):
        raise ShapeNotReached(f"the head falls short: {'; '.join(shortfall)}")
    if feature and (row := solve(puzzle).scores.loc[feature]).verdict != "hidden":
        raise ShapeNotReached(
            f"{feature!r} would be {row.verdict}, not hidden: the model scores {row.model:.3f} "
            f"and a linear probe {row.linear:.3f}; try more rows, or another feature or shape"
        )
    return puzzle, carriers


def _check_free(folder: Path, ours: list[str], force: bool, data: Path | None) -> None:
    if folder.exists() and not folder.is_dir():
        raise PuzzleError(f"{folder}: is not a folder")
    if not folder.exists() or not any(folder.iterdir()):
        return
    if not force:
        raise PuzzleError(f"{folder}: is not empty; choose another folder, or pass --force")
    for path in filter(Path.is_file, folder.rglob("*")):
        name = path.relative_to(folder).as_posix()
        forged = name in ours or path.name == ".DS_Store"
        if name == "README.md":
            forged = forged and path.read_bytes().startswith(_SHEET.splitlines()[0].encode())
        if name == "index.html":
            forged = forged and b"puzzle-helpers explain" in path.read_bytes()[:99]
        if not forged or (data and path == data.resolve()):
            raise PuzzleError(f"{folder}: holds {name!r}, which --force will not replace; move it")


def _split(dataset: Dataset, seed: int, path: Path) -> Puzzle:
    """Four fifths for train and a fifth for test. Repeats of a sentence stay on one side."""
    features, texts, labels, _ = dataset
    distinct, group = np.unique(texts, return_inverse=True)
    rank = np.random.default_rng(seed).permutation(len(distinct))
    held = rank[group] < len(distinct) / 5
    if min(_rarest(labels[held]), _rarest(labels[~held])) < MIN_PER_CLASS:
        for column in labels.T:  # Send a few of each rarer class to either end of the ranking.
            rare = np.unique(group[column == (column.mean() < 0.5)])
            rare = rare[np.argsort(rank[rare], kind="stable")]
            rank[rare[:MIN_PER_CLASS]], rank[rare[-MIN_PER_CLASS:]] = -1, len(rank)
        held = rank.argsort(kind="stable").argsort()[group] < len(distinct) / 5
    if held.sum() < MIN_TEST or (~held).sum() < MIN_TRAIN:
        raise PuzzleError(f"{path}: too few rows: only {len(distinct)} sentences are distinct")
    split = Splits(~held, held)
    for name, rows in split._asdict().items():
        check_classes(features, labels[rows], f"{path}, in the rows drawn for {name}")
    head = Head([Head().sizes[0], *OFFICIAL_HIDDEN, len(features)])
    return Puzzle(features, split.map(texts.__getitem__), split.map(labels.__getitem__), head)


def _rarest(labels: Array) -> int:
    return min(*labels.sum(0), *(1 - labels).sum(0))


def _task_sheet(puzzle: Puzzle) -> str:
    sizes, layer = ", ".join(map(str, puzzle.head.sizes)), puzzle.layer
    count, encoder = len(puzzle.features), puzzle.encoder
    return _SHEET.format(count=count, encoder=encoder, sizes=sizes, layer=layer, end=2 * layer + 2)


def _write_key(puzzle: Puzzle, answer: dict[str, Any], folder: Path) -> None:
    """The answer as data, as a picture, and as `explain`'s page."""
    found = explain(puzzle, layer=puzzle.layer)
    found.save(folder)
    text = json.dumps(answer | {"explanation": found.to_dict()}, indent=2)
    (folder / "answer.json").write_text(text + "\n")
    if (feature := answer["feature"] or puzzle.features[0]) in found.hidden:
        figure = found.figure(feature)
    else:
        train, test = puzzle.activations()
        cloud = pca(train).coordinates(test), puzzle.labels_of(feature).test
        figure = clouds.planes({"Test sentences": cloud}, feature)
    (folder / "answer.png").write_bytes(png(figure))
