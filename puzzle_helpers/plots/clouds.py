"""Scatter plots of activations."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from puzzle_helpers.arrays import Array
from puzzle_helpers.plots.style import INK, grid, legend, panels, scatter, wrap

# Points, a row each, and their labels.
Cloud = tuple[Array, Array]


def strips(clouds: Mapping[str, Cloud], feature: str = "the feature") -> Figure:
    """One-dimensional projections, spread out by random jitter. The cut is at zero."""
    columns = min(len(clouds), 4)
    figure, axes = grid(len(clouds), columns, 2.1)
    for ax, (title, (margins, labels)) in zip(axes, clouds.items(), strict=True):
        jitter = np.random.default_rng(0).random(len(labels))
        scatter(ax, np.column_stack([margins / (margins.std() or 1), jitter]), labels)
        ax.axvline(0, color=INK, linewidth=1)
        ax.set(title=wrap(title), yticks=[], xlabel="distance from the cut", xlim=(-3.5, 3.5))
    for ax in axes[::columns]:
        ax.set_ylabel("random jitter")
    legend(figure, feature)
    return figure


def planes(
    clouds: Mapping[str, Cloud], feature: str = "the feature", shared: bool = False
) -> Figure:
    """A panel for each cloud's first two principal components."""
    count = len(clouds)
    height = {1: 4.6, 2: 3.6, 3: 2.9}.get(count, 2.2)
    figure, axes = grid(count, min(count, 4), height, sharex=shared, sharey=shared)
    for ax, (title, (points, labels)) in zip(axes, clouds.items(), strict=True):
        scatter(ax, points[:, :2], labels, size=5 if count < 4 else 2)
        ax.set(title=wrap(title), xlabel="PC 1", ylabel="PC 2")
        ax.set_aspect("equal", adjustable="box" if shared else "datalim")
    legend(figure, feature)
    return figure


def gallery(
    clouds: Mapping[str, Cloud], feature: str, notes: Sequence[str], columns: int
) -> Figure:
    """Small pictures, each with a note. Three coordinates are seen from a little above."""
    figure, axes = grid(len(clouds), columns, 9 / columns + 0.9)
    for ax, note, (title, (points, labels)) in zip(axes, notes, clouds.items(), strict=True):
        flat = points @ [[1, 0], [0, 0.2], [0, 1]] if points.shape[1] == 3 else points
        scatter(ax, flat, labels, size=15 / columns)
        ax.set(xticks=[], yticks=[], title=title, box_aspect=1)
        ax.spines[:].set_visible(True)
        ax.set_xlabel(note, size=9.5)
    legend(figure, feature)
    return figure


def pair(clouds: Mapping[str, Cloud], feature: str, names: Sequence[tuple[str, str]]) -> Figure:
    """Two views of the same sentences, each with its own axes."""
    figure, axes = grid(2, 2, 3.6)
    for ax, (x, y), (title, cloud) in zip(axes, names, clouds.items(), strict=True):
        scatter(ax, *cloud, size=7)
        ax.set(title=title, xlabel=x, ylabel=y)
    legend(figure, feature)
    return figure


def space(points: Array, labels: Array, feature: str) -> Figure:
    """Three coordinates from two sides: the still that stands in for a plot that rotates."""
    figure, axes = panels(2, size=(9, 4.3), subplot_kw={"projection": "3d"})
    for ax, view in zip(axes, ((22, -60), (55, 20)), strict=True):
        scatter(ax, points[:, :3], labels, size=3)
        ax.set(xlabel="PC 1", ylabel="PC 2", zlabel="PC 3")
        ax.view_init(*view)
        ax.set_box_aspect(None, zoom=0.88)
        ax.locator_params(nbins=4)
    legend(figure, feature)
    return figure
