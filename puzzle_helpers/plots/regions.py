"""Pictures of a plane with the model's decision regions behind the points."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from puzzle_helpers.analysis.subspace import Subspace
from puzzle_helpers.arrays import Array
from puzzle_helpers.plots.clouds import Cloud
from puzzle_helpers.plots.style import (
    GREY,
    INK,
    PALE_NO,
    PALE_YES,
    SERIES,
    grid,
    legend,
    panels,
    scatter,
    wrap,
)
from puzzle_helpers.puzzle.puzzle import Puzzle


@dataclass(frozen=True, repr=False)
class Regions:
    """A feature's logit on a square grid in a plane, and the names of the plane's axes."""

    feature: str
    names: Sequence[str]
    ticks: Array
    logits: Array

    def draw(self, ax: Any, title: str = "") -> Patch:
        mesh = self.ticks, self.ticks, self.logits
        ax.contourf(*mesh, [-1e30, 0, 1e30], colors=[PALE_NO, PALE_YES])
        if self.logits.min() < 0 < self.logits.max():
            ax.contour(*mesh, [0], colors=INK, linewidths=0.7)
        limits = self.ticks[0], self.ticks[-1]
        ax.set(xlim=limits, ylim=limits, aspect="equal", title=title)
        ax.locator_params(nbins=6)
        ax.set(xlabel=wrap(self.names[0], 40), ylabel=wrap(self.names[1], 40))
        return Patch(fc=PALE_YES, ec=INK, label=f"the model says {self.feature}")


def answer_map(
    puzzle: Puzzle, plane: Subspace, reach: float, size: int = 161
) -> tuple[Array, Array]:
    """The ticks of a square grid in the plane, and every feature's logits on it (rows go up)."""
    ticks = np.linspace(-reach, reach, size)
    points = np.stack(np.meshgrid(ticks, ticks), axis=-1).reshape(-1, 2)
    return ticks, puzzle.logits(plane.point(points)).T.reshape(-1, size, size)


def backdrop(puzzle: Puzzle, feature: str, plane: Subspace, names: Sequence[str]) -> Regions:
    """The model's answer over the part of the plane that the training sentences fill."""
    reach = 1.1 * np.quantile(np.abs(plane.coordinates(puzzle.activations().train)), 0.9995)
    ticks, logits = answer_map(puzzle, plane, reach)
    return Regions(feature, names, ticks, logits[puzzle.index(feature)])


def side_by_side(planes: Mapping[str, tuple[Regions, Cloud]]) -> Figure:
    """Several heads, each in a plane of its own."""
    figure, axes = grid(len(planes), 3, 3.1)
    for ax, (title, (regions, cloud)) in zip(axes, planes.items(), strict=True):
        patch = regions.draw(ax, title)
        scatter(ax, *cloud, size=4)
    legend(figure, regions.feature, [patch])
    return figure


def code(regions: Regions, clouds: Mapping[str, Cloud]) -> Figure:
    figure, axes = panels(len(clouds), size=(9.5, 9.5 / len(clouds) + 0.5))
    for ax, (title, cloud) in zip(axes, clouds.items(), strict=True):
        patch = regions.draw(ax, title)
        scatter(ax, *cloud, size=7, alpha=0.9)
    legend(figure, regions.feature, [patch])
    return figure


def fence(regions: Regions, lines: Array, rules: Mapping[str, Callable[[Array], Array]]) -> Figure:
    """Left, the lines (rows of two slopes and an offset) where units switch on. Right, rules."""
    figure, (left, right) = panels(2, size=(9.5, 5.5))
    handles: list[Any] = [regions.draw(left, "Where each unit switches on, and which way")]
    for *slopes, offset in lines:
        normal = np.array(slopes) / np.hypot(*slopes)
        foot = -offset * normal / np.hypot(*slopes)
        left.axline(foot, foot + [-normal[1], normal[0]], color=GREY, linewidth=0.6)
        arrow = {"arrowstyle": "-|>", "color": INK, "linewidth": 0.8}
        left.annotate("", foot + 0.75 * regions.ticks[-1] * normal, foot, arrowprops=arrow)
    regions.draw(right, "The rival boundaries")
    x, y = np.meshgrid(*[np.linspace(regions.ticks[0], regions.ticks[-1], 200)] * 2)
    for style, (name, rule) in zip(SERIES, rules.items(), strict=False):
        says = rule(np.column_stack([x.ravel(), y.ravel()])).reshape(x.shape)
        right.contour(x, y, says, [0.5], colors=style["color"], linestyles=[style["linestyle"]])
        handles.append(Line2D([], [], label=name, color=style["color"], ls=style["linestyle"]))
    labels = [wrap(handle.get_label()) for handle in handles]
    figure.legend(handles, labels, loc="outside upper center", ncols=5)
    return figure


def arrows(regions: Regions, pairs: Mapping[str, tuple[Array, Array]]) -> Figure:
    """For each panel, arrows from points without the feature to points with it."""
    figure, axes = panels(len(pairs), size=(9.5, 9.5 / len(pairs) + 0.5))
    for ax, (title, (tails, heads)) in zip(axes, pairs.items(), strict=True):
        patch = regions.draw(ax, title)
        ax.quiver(*tails.T, *(heads - tails).T, angles="xy", scale_units="xy", scale=1,
                  color=INK, width=0.004, headwidth=5)  # fmt: skip
        labels = np.repeat([0, 1], len(tails))
        scatter(ax, np.vstack([tails, heads]), labels, size=45, alpha=1)
    legend(figure, regions.feature, [patch])
    return figure
