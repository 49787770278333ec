"""What `explain` found: as data, as text, as a picture and as a page."""

from base64 import b64encode
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from puzzle_helpers.analysis.verdict import LEARNT
from puzzle_helpers.errors import PuzzleError
from puzzle_helpers.plots import regions
from puzzle_helpers.plots.clouds import Cloud
from puzzle_helpers.plots.style import png
from puzzle_helpers.storage import write_bytes

_MARK = "<!DOCTYPE html><!-- puzzle-helpers explain -->"
_TOP = """<html lang="en"><meta charset="utf-8"><title>Hidden features</title>
<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">
<style>body { font: 1rem/1.5 system-ui; max-width: 44rem; margin: auto; padding: 1rem }
table { border-collapse: collapse; font-size: .85rem; margin-bottom: 1rem }
th, td { padding: .2rem .5rem .2rem 0; text-align: left }
tr { border-bottom: 1px solid #ddd } h2, h3 { overflow-wrap: anywhere }</style>"""
_SCORES = "Balanced test accuracy, by linear probe at each layer"


@dataclass(frozen=True)
class Code:
    """How one feature is written. docs/explain.md explains each field."""

    layer: int | str | None
    directions: int
    hosts: list[str]
    shape: str
    count: int | None
    reader: str
    accuracy: float
    linear: float
    swap: dict[str, float] | None
    picture: tuple[regions.Regions, Cloud] = field(repr=False, compare=False)

    def facts(self) -> pd.Series:
        facts = {} if self.layer is None else {"layer": str(self.layer)}
        facts |= {
            "shape": f"{self.shape} ({self.count})" if self.count else self.shape,
            "directions": str(self.directions),
            "shared with": ", ".join(self.hosts) or "no other feature",
            "accuracy": f"{self.reader} {self.accuracy:.3f}, linear probe {self.linear:.3f}",
            "swap test": "none: without a model's answers there can be no causal claim",
        }
        if self.swap:
            facts["swap test"] = (
                "flips {flip_rate:.1%} of its answers, and at most {side_effect:.1%} of another's"
            ).format(**self.swap)
            facts["control"] = f"swapping the rest flips {self.swap['control_flip_rate']:.1%}"
        return pd.Series(facts)


@dataclass(frozen=True, repr=False)
class Explanation:
    codes: dict[str, Code]
    scores: pd.DataFrame  # a row a feature: a linear probe at each layer, then the model

    @property
    def hidden(self) -> list[str]:
        return list(self.codes)

    @property
    def unread(self) -> list[str]:
        """Features that nothing reads: they are absent, or hidden too well for our probe."""
        weak = self.scores.index[self.scores.max(axis=1) < LEARNT]
        return [name for name in weak if name not in self.codes]

    def _headline(self) -> str:
        unread = f". Read by nothing: {', '.join(self.unread)}" if self.unread else ""
        return f"Hidden: {', '.join(self.hidden) or 'none'}{unread}"

    def to_dict(self) -> dict[str, Any]:
        codes = {
            name: {key: value for key, value in vars(code).items() if key != "picture"}
            for name, code in self.codes.items()
        }
        scores = self.scores.to_dict("index")
        return {"hidden": self.hidden, "codes": codes, "unread": self.unread, "scores": scores}

    def figure(self, feature: str) -> Figure:
        if feature not in self.codes:
            raise PuzzleError(f"{feature!r} is not among the hidden features: {self.hidden}")
        code = self.codes[feature]
        plane, cloud = code.picture
        part = f", in 2 of {code.directions} directions" * (code.directions > 2)
        figure = regions.code(plane, {f"{feature}: test rows{part}": cloud})
        figure.set_size_inches(6, 6.3)
        *_, says = figure.legends[0].get_texts()
        says.set_text(f"the {code.reader} says yes")
        return figure

    def __repr__(self) -> str:
        parts = [self._headline()]
        for name, code in self.codes.items():
            parts.append("\n  ".join([name, *(f"{k:12} {v}" for k, v in code.facts().items())]))
        return "\n\n".join([*parts, f"{_SCORES}\n{self.scores.round(3).to_string()}"])

    def _repr_html_(self) -> str:
        parts = [f"<h2>{escape(self._headline())}</h2>"]
        for name, code in self.codes.items():
            image = f"data:image/png;base64,{b64encode(png(self.figure(name))).decode()}"
            alt = escape(f"Test rows with and without {name}, over regions of shape {code.shape}")
            parts += [f"<h3>{escape(name)}</h3>", _table(code.facts().to_frame(), header=False)]
            parts.append(f'<img src="{image}" alt="{alt}" style="max-width: 100%">')
        parts += [f"<h3>{_SCORES}</h3>", _table(self.scores.round(3), header=True)]
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'

    def save(self, folder: str | Path) -> Path:
        """Write index.html, which needs no other file. It replaces only a page of its own kind."""
        page = Path(folder).expanduser() / "index.html"
        try:
            if page.exists() and not page.read_bytes().startswith(_MARK.encode()):
                raise PuzzleError(f"{page}: was not written by explain; choose another folder")
            write_bytes(page, f"{_MARK}\n{_TOP}\n{self._repr_html_()}\n".encode())
        except OSError as error:
            raise PuzzleError(f"{page}: cannot be written ({error.strerror})") from error
        return page


def _table(frame: pd.DataFrame, header: bool) -> str:
    return f'<div style="overflow-x: auto">{frame.to_html(header=header, border=0)}</div>'
