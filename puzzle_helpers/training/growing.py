"""Growing a head: training it under any loss."""

from collections.abc import Callable
from copy import deepcopy
from math import ceil, inf, isfinite
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from puzzle_helpers.errors import PuzzleError
from puzzle_helpers.loop import Slopes, learning, seeded, train
from puzzle_helpers.puzzle.head import Head
from puzzle_helpers.puzzle.puzzle import Puzzle
from puzzle_helpers.training.blur import blurring
from puzzle_helpers.training.stack import pad

Loss = Callable[[Head, torch.Tensor, torch.Tensor, float], torch.Tensor]

BATCH = 384
LIFT = 2.0  # The layer in question starts this far above its ReLU, so that no unit starts dead.
MOMENTS = np.linspace(0, 1, 12)[:-1] ** 2  # when snapshots are taken: the start is the busy part
NO_GRADIENT = (
    "the loss does not depend on the head that it is given: use head(rows) or head.layers, "
    "and not puzzle.head"
)


def grow(
    puzzle: Puzzle,
    loss: Loss,
    *,
    steps: int = 2000,
    seed: int = 0,
    start: Head | None = None,
    rate: float = 0.01,
    blur: bool = False,
) -> Puzzle:
    """The puzzle under a new head, trained by Adam on its training sentences.

    `loss(head, rows, labels, done)` gets the head, a batch of embeddings, their labels as floats
    and the share of training done, and returns a scalar. If it is a module, its own parameters
    are trained too. The head is a copy of `start`, or else random and of the puzzle's sizes.
    With `blur` the loss gets noisy embeddings, which a head cannot so easily learn by heart.
    """
    if not 1 <= steps < inf:
        raise PuzzleError(f"steps must be at least 1, not {steps!r}")
    if not 0 < rate < inf:
        raise PuzzleError(f"rate must be above 0, not {rate!r}")
    if not isinstance(seed, Integral):
        raise PuzzleError(f"seed must be a whole number, not {seed!r}")
    with seeded(seed), learning():
        head = _random_head(puzzle) if start is None else _copied_head(start, puzzle)
        own = _own_parameters(loss, [puzzle.head, start or puzzle.head])
        _fit(head, own, puzzle, _blurred(loss, puzzle) if blur else loss, round(steps), rate, seed)
    return puzzle.with_head(head)


def _blurred(loss: Loss, puzzle: Puzzle) -> Loss:
    blur = blurring(puzzle)
    return lambda head, rows, labels, done: loss(head, blur(rows), labels, done)


def _random_head(puzzle: Puzzle) -> Head:
    head = Head(puzzle.head.sizes)
    head.linears[puzzle.layer].bias.data += LIFT
    return head


def _copied_head(start: Head, puzzle: Puzzle) -> Head:
    if not isinstance(start, Head):
        hint = "; pass its .head" if isinstance(start, Puzzle) else ""
        raise PuzzleError(f"start must be a Head, not {type(start).__name__}{hint}")
    puzzle.with_head(start)  # which refuses a head that does not fit these sentences
    try:
        return deepcopy(start).to(torch.get_default_dtype())
    except RuntimeError as error:
        raise PuzzleError(
            "start cannot be copied: make pruning or a weight norm permanent with torch's "
            "`remove` functions"
        ) from error


def _own_parameters(loss: Loss, others: list[Head]) -> dict[str, torch.Tensor]:
    """A module's parameters, except those of these heads, which it may hold only to consult."""
    if not isinstance(loss, nn.Module):
        return {}
    borrowed = {parameter for head in others for parameter in head.parameters()}
    return {f"the loss's {name}": p for name, p in loss.named_parameters() if p not in borrowed}


def _fit(
    head: Any,
    own: dict[str, torch.Tensor],
    puzzle: Puzzle,
    loss: Loss,
    steps: int,
    rate: float,
    seed: int,
) -> None:
    """Train the head in place, and leave on it each step's loss and a few snapshots."""
    embeddings, labels = (
        torch.tensor(part.train, dtype=torch.get_default_dtype())
        for part in (puzzle.embeddings, puzzle.labels)
    )
    named = dict(head.named_parameters()) | own
    names, reached = list(named), set[str]()
    marks = set(MOMENTS * steps // 1)
    head.losses, head.snapshots = [], {}

    def step_loss(batch: torch.Tensor) -> torch.Tensor:
        if (step := len(head.losses)) in marks:
            head.snapshots[step] = parameters_to_vector(head.parameters()).detach()
        value = loss(head, embeddings.index_select(0, batch), labels[batch], step / steps)
        head.losses.append(_checked(value, step))
        return value

    def inspect(slopes: Slopes) -> None:
        if not slopes:
            raise PuzzleError(NO_GRADIENT)
        for number, slope in slopes.items():
            reached.add(names[number])
            if not isfinite(slope.sum().item()):
                raise PuzzleError(
                    f"the gradient of {names[number]} is not finite at step "
                    f"{len(head.losses) - 1}, though the loss is. The usual cause is a square root "
                    "of zero, as in a row's distance from itself: add a small number under it"
                )

    # Batches are of equal size, as a loss that compares rows is very noisy on a small last one.
    size = ceil(len(labels) / max(1, round(len(labels) / BATCH)))
    weights, rows = list(named.values()), [torch.arange(len(labels))]
    train(
        weights, step_loss, rows, steps=steps, batch_size=size, rate=rate, seed=seed,
        inspect=inspect,
    )  # fmt: skip
    if reached <= set(own):
        raise PuzzleError(NO_GRADIENT)


def _checked(value: torch.Tensor, step: int) -> float:
    if not isinstance(value, torch.Tensor) or value.numel() != 1:
        what = f"shape {tuple(value.shape)}" if torch.is_tensor(value) else type(value).__name__
        raise PuzzleError(f"the loss must return a tensor of one number, not {what}")
    if not value.requires_grad:
        raise PuzzleError(NO_GRADIENT)
    if not isfinite(number := value.item()):
        raise PuzzleError(f"the loss is {number} at step {step}")
    return number


def replay(head: Any) -> dict[int, Head]:
    """A grown head as it was at a few steps of its training, and at the end."""
    heads = {}
    for step, weights in head.snapshots.items():
        heads[step] = Head.from_weights(head.weights())
        vector_to_parameters(weights, heads[step].parameters())
    return heads | {len(head.losses): head}


def narrowed(puzzle: Puzzle, units: int) -> Puzzle:
    """The puzzle under a blank head that has only this many units at the layer in question."""
    sizes = list(puzzle.head.sizes)
    sizes[puzzle.layer + 1] = units
    return puzzle.with_head(Head(sizes))


def widened(head: Head, puzzle: Puzzle) -> Puzzle:
    """The puzzle under this head, filled out to the puzzle's sizes with units that never fire."""
    return puzzle.with_head(Head.from_weights(pad(head.weights(), puzzle.head.sizes)))
