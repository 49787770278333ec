"""Any torch module, run as it is, with one layer read or edited through a hook."""

from collections.abc import Mapping, MutableMapping
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import nn

from puzzle_helpers.analysis.gradients import gradients
from puzzle_helpers.arrays import Array
from puzzle_helpers.errors import PuzzleError
from puzzle_helpers.explaining.data import check_size, first_line, numbers

BATCH, MOST_LAYERS = 256, 32


class Model:
    """A module with its inputs, which are picked by row number. A dict goes in as keywords."""

    def __init__(self, module: nn.Module, inputs: Any) -> None:
        self.module, self.keywords = module, isinstance(inputs, Mapping)
        try:
            named = inputs if self.keywords else {"": inputs}
            self.inputs = {
                key: rows.detach() if torch.is_tensor(rows) else torch.tensor(np.asarray(rows))
                for key, rows in named.items()
            }
            (self.count,) = {len(rows) for rows in self.inputs.values()}
        except (TypeError, ValueError, RuntimeError):
            raise PuzzleError("the inputs must be an array, or a dict of equal arrays") from None
        if not all(rows.isfinite().all() for rows in self.inputs.values()):
            raise PuzzleError("the inputs hold NaN or infinity")

    def layers(self) -> list[str]:
        """The module's children, and the steps of its stacks, that give a vector for each row."""
        parts, usable = dict(self.module.named_modules()), []
        for name, part in list(parts.items())[1:]:
            parent = parts[name.rpartition(".")[0]]
            step = parent is self.module or isinstance(parent, nn.Sequential | nn.ModuleList)
            if step and not isinstance(part, nn.Dropout | nn.Identity):
                with suppress(_NotALayer):
                    self.activations(name, np.arange(2))
                    usable.append(name)
        if not 1 <= len(usable) <= MOST_LAYERS:
            raise PuzzleError(f"name a layer: a sweep takes 1 to {MOST_LAYERS}, not {len(usable)}")
        return usable

    def activations(self, layer: str, rows: Array) -> Array:
        with torch.no_grad():
            check_size(self.count, self._run(rows[:2], layer)[1].shape[1])
            parts = [self._run(rows[batch], layer)[1] for batch in _batches(rows)]
        return numbers(torch.cat(parts), f"activations of {layer!r}")

    def logits(self, rows: Array, layer: str = "", edited: Array | None = None) -> Array:
        """The outputs for these rows, perhaps with other activations at a layer."""
        with torch.no_grad():
            parts = [
                self._run(rows[b], layer, None if edited is None else torch.tensor(edited[b]))[0]
                for b in _batches(rows)
            ]
        return numbers(torch.cat(parts), "model's outputs")

    def slopes(self, rows: Array, layer: str, activations: Array, column: int) -> Array:
        def of(batch: slice) -> Array:
            return gradients(
                lambda to: self._run(rows[batch], layer, to)[0][:, column], activations[batch]
            )

        try:
            return np.vstack([of(batch) for batch in _batches(rows)])
        except RuntimeError as error:
            raise PuzzleError(f"no gradient reaches {layer!r}: {first_line(error)}") from error

    def _run(self, rows: Array, layer: str, to: Any = None) -> tuple[torch.Tensor, torch.Tensor]:
        """The outputs and the layer's activations. Tokens are read by their mean, and all moved
        alike so that the mean is `to`."""
        like = next(self.module.parameters(), torch.zeros(()))
        batch = {
            key: values[rows].to(like if values.is_floating_point() else like.device)
            for key, values in self.inputs.items()
        }
        seen = []

        def hook(part: nn.Module, args: Any, output: Any) -> Any:
            values = _first(output)
            if not torch.is_tensor(values) or values.ndim not in (2, 3) or len(values) != len(rows):
                raise _NotALayer(f"{layer!r} must give (rows, units) or (rows, tokens, units)")
            tokens = values.reshape(len(rows), -1, values.shape[-1])
            real = torch.ones_like(tokens[..., :1])
            if (mask := batch.get("attention_mask")) is not None and mask.shape == real.shape[:2]:
                real = real * mask[..., None]
            seen.append(((tokens * real).sum(1) / real.sum(1)).detach())
            if to is None:
                return None
            moved = (tokens - seen[-1][:, None] + to.to(tokens)[:, None]).reshape(values.shape)
            if isinstance(output, MutableMapping):
                output[next(iter(output))] = moved
                return output
            return moved if output is values else (moved, *output[1:])

        parts = dict(self.module.named_modules(remove_duplicate=False))
        if layer not in parts:
            raise PuzzleError(f"there is no submodule {layer!r}; try {', '.join(self.layers())}")
        modes = {part: part.training for part in parts.values()}
        handle = parts[layer].register_forward_hook(hook if layer else lambda *call: None)
        try:
            self.module.eval()
            output = _first(self.module(**batch) if self.keywords else self.module(batch[""]))
            output = output.reshape(len(rows), -1)
        except PuzzleError:
            raise
        except Exception as error:
            raise PuzzleError(f"the model fails on these inputs: {first_line(error)}") from error
        finally:
            handle.remove()
            for part, mode in modes.items():
                part.training = mode
        if layer and len(seen) != 1:
            raise _NotALayer(f"{layer!r} runs {len(seen)} times in a pass; name one that runs once")
        return output, seen[0] if layer else output


class _NotALayer(PuzzleError):
    """A sweep passes over such a submodule."""


def _first(output: Any) -> Any:
    """Many modules return their main tensor first among others."""
    items = list(output.values()) if isinstance(output, Mapping) else output
    return items[0] if isinstance(items, tuple | list) else items


def _batches(rows: Array) -> list[slice]:
    return [slice(start, start + BATCH) for start in range(0, len(rows), BATCH)]
