"""A puzzle: labelled sentences, a head, and the layer in question."""

import copy
import io
import json
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from pathlib import Path
from typing import Literal

import numpy as np
import torch

from puzzle_helpers.arrays import Array, Splits, some_rows
from puzzle_helpers.errors import MODULE_ROUTE, PuzzleError, warn
from puzzle_helpers.puzzle.encoder import DEFAULT_ENCODER, encode, full_name
from puzzle_helpers.puzzle.head import Head
from puzzle_helpers.puzzle.records import clean_name
from puzzle_helpers.puzzle.saving import write_folder

DEFAULT_LAYER = 2
POOR_FIT = 0.8  # accuracy on a head's own training rows


@dataclass(eq=False, repr=False)
class Puzzle:
    """Each quantity comes as `Splits`: one array for `.train` and one for `.test`."""

    features: tuple[str, ...]
    texts: Splits
    labels: Splits  # (sentences, features) of 0 and 1
    head: Head
    layer: int = DEFAULT_LAYER
    encoder: str = DEFAULT_ENCODER
    kind: Literal["official", "practice", "custom"] = "custom"
    checkpoint: Path | None = None  # the head's file, if we had to assume its ReLUs

    def __post_init__(self) -> None:
        self.head.check_layer(self.layer)
        self.encoder = full_name(self.encoder)

    def __repr__(self) -> str:
        return f"<{self.kind} puzzle: {len(self.features)} features, hidden layer {self.layer}>"

    @property
    def as_posed(self) -> bool:
        """Whether this is the official puzzle, at its own layer and with its own encoder."""
        return (self.kind, self.layer, self.encoder) == ("official", DEFAULT_LAYER, DEFAULT_ENCODER)

    @cached_property
    def embeddings(self) -> Splits:
        self.embed(self.texts.train[:1])  # A wrong encoder fails here, before the long wait.
        embeddings = self.texts.map(self.embed)
        if self.checkpoint:
            self._doubt_head(embeddings)
        return embeddings

    def _doubt_head(self, embeddings: Splits) -> None:
        """Warn of a sign that we misread the head: a ridge probe on the embedding clearly beats it,
        or it fits its own training rows poorly."""
        rows = some_rows(len(embeddings.train), 5000)
        train, labels = embeddings.train[rows], self.labels.train[rows].astype(np.float32)
        x = train - train.mean(0)
        ridge = 1e-6 + 0.1 * (x**2).sum(0).mean()
        weights = np.linalg.solve(x.T @ x + ridge * np.eye(x.shape[1]), x.T @ labels)
        guess = (embeddings.test - train.mean(0)) @ weights + labels.mean(0) > 0.5
        probe = guess == self.labels.test
        head = self._answer(embeddings.test) == self.labels.test
        lead = probe.astype(float) - head
        sure = lead.mean(0) - 2 * lead.std(0) / np.sqrt(len(lead))
        fit = (self._answer(train) == labels).mean(0)
        if sure[worst := sure.argmax()] > 0.05:
            sign = f"{head[:, worst].mean():.3f}, and a linear probe {probe[:, worst].mean():.3f}"
        elif fit[worst := fit.argmin()] < POOR_FIT:
            sign = f"only {fit[worst]:.3f} on its own training rows"
        else:
            return
        warn(
            f"{self.checkpoint}: for {self.features[worst]!r} it scores {sign}. It may be misread, "
            f"undertrained or made for another encoder. {MODULE_ROUTE}"
        )

    def embed(self, texts: Array | list[str] | str) -> Array:
        """Embeddings of any sentences, a row each, ready for this puzzle's head."""
        texts = [texts] if isinstance(texts, str) else texts
        embeddings, truncated = encode(texts, self.encoder)
        if embeddings.shape[1] != self.head.sizes[0]:
            raise PuzzleError(
                f"mismatched shapes: the head takes {self.head.sizes[0]} inputs, but "
                f"the encoder {self.encoder!r} gives {embeddings.shape[1]}; name the right encoder"
            )
        if truncated and len(texts) > 1:
            warn(f"{truncated} of {len(texts)} texts are truncated by the encoder")
        return embeddings

    def activations(self, layer: int | None = None, relu: bool = True) -> Splits:
        """A hidden layer's activations; by default those of the layer in question."""
        self.head.check_finite()
        chosen = self.layer if layer is None else layer
        return self.embeddings.map(lambda rows: self.head.hidden(rows, chosen, relu))

    def answers(self) -> Splits:
        """The model's yes or no for every sentence and feature."""
        return self.embeddings.map(self._answer)

    def _answer(self, embeddings: Array) -> Array:
        self.head.check_finite()
        logits = self.head.logits(embeddings)
        self._check_sizes(embeddings.shape[1], logits.shape[1])
        return logits > 0

    def _check_sizes(self, inputs: int, outputs: int) -> None:
        width = self.embeddings.train.shape[1] if "embeddings" in vars(self) else self.head.sizes[0]
        if (inputs, outputs) != (width, len(self.features)):
            raise PuzzleError(
                f"mismatched shapes: the head has {inputs} inputs and {outputs} outputs, but the "
                f"puzzle has embeddings of {width} numbers and {len(self.features)} features"
            )

    def accuracy(self) -> dict[str, float]:
        """The model's test accuracy on each feature."""
        right = self._answer(self.embeddings.test) == self.labels.test
        return dict(zip(self.features, right.mean(0).tolist(), strict=True))

    def logits(self, activations: Array) -> Array:
        """What the rest of the head makes of activations of the layer in question."""
        return self.head.logits(activations, after=self.layer)

    def index(self, feature: str) -> int:
        names = [clean_name(name) for name in self.features]
        if clean_name(feature) not in names:
            choices = ", ".join(map(repr, self.features))
            raise PuzzleError(f"there is no feature {feature!r}; choose from {choices}")
        return names.index(clean_name(feature))

    def labels_of(self, feature: str) -> Splits:
        return self.labels.columns(self.index(feature))

    def with_head(self, head: Head) -> "Puzzle":
        """The same sentences and embeddings under another head."""
        if not isinstance(head, Head):
            raise PuzzleError(f"with_head takes a Head, not {type(head).__name__}. {MODULE_ROUTE}")
        self._check_sizes(head.sizes[0], head.sizes[-1])
        head.check_layer(self.layer)
        head.check_finite()
        other = copy.copy(self)
        other.head, other.kind, other.checkpoint = head, "custom", None
        return other

    def save(self, folder: str | Path) -> None:
        """Write a puzzle folder, or replace one. Other files in it stay."""
        weights = io.BytesIO()  # Given a path, torch hides a full disk behind a RuntimeError.
        torch.save(self._as_loaded().state_dict(), weights)
        local = Path(self.encoder)
        encoder = str(local.resolve()) if local.is_dir() else self.encoder
        settings = json.dumps({"layer": int(self.layer), "encoder": encoder}) + "\n"
        files = {"model.pt": weights.getvalue(), "puzzle.json": settings.encode()}
        write_folder(Path(folder).expanduser(), self.features, self.texts, self.labels, files)

    def _as_loaded(self) -> Head:
        """The head as a file would give it back, if that has the same answers."""
        weights = self.head.weights()
        if any(len(bias) != after.shape[1] for (_, bias), (after, _) in pairwise(weights)):
            raise PuzzleError("the head cannot be saved: its layers' sizes do not fit together")
        head = Head.from_weights(weights).float()
        loaded = self.with_head(head)
        rounded = not all(map(np.array_equal, chain(*weights), chain(*head.weights())))
        if rounded and not all(map(np.array_equal, self.answers(), loaded.answers())):
            raise PuzzleError(
                "the head cannot be saved: a file is read in single precision, which changes "
                "its answers; round it yourself with `head.float()`"
            )
        return head
