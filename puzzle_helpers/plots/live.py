"""Interactive figures. Points carry their row numbers; only the built site adds the sentences."""

import base64
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

import plotly.graph_objects as go

from puzzle_helpers.arrays import Array, some_rows
from puzzle_helpers.plots.regions import Regions
from puzzle_helpers.plots.style import INK, MOST_POINTS, NO, PALE_NO, PALE_YES, YES

_LAYOUT: dict[str, Any] = {
    "template": "none",
    "height": 560,
    "font": {"color": INK, "family": "DejaVu Sans, Verdana, sans-serif", "size": 12},
    "legend": {"orientation": "h", "x": 1, "xanchor": "right", "y": 1, "yanchor": "bottom"},
}


def _plain(name: str) -> str:
    """Plotly reads tags in text, and dollar signs as maths."""
    return escape(name, quote=False).replace("$", "&#36;")


def _packed(values: Array, dtype: str) -> dict[str, str]:
    """Plotly's compact array form, which it does not apply by itself inside buttons."""
    return {"dtype": dtype, "bdata": base64.b64encode(values.astype(dtype).tobytes()).decode()}


def _points(split: str, rows: Array, labels: Array, size: float) -> dict[str, Any]:
    colors = {"color": labels.astype("u1"), "colorscale": [[0, NO], [1, YES]], "cmin": 0, "cmax": 1}
    return {
        "mode": "markers",
        "marker": {"size": size, **colors},
        "customdata": rows.astype("u4"),
        "meta": {"split": split},
        "hovertemplate": f"{split} sentence %{{customdata}}<extra></extra>",
        "showlegend": False,
    }


def _classes(feature: str) -> list[str]:
    return [f"with {_plain(feature)}", f"without {_plain(feature)}"]


def _key(trace: Any, feature: str, **nowhere: Any) -> list[Any]:
    """Empty traces that only fill the legend."""
    return [
        trace(mode="markers", name=name, marker={"color": color, "size": 8}, **nowhere)
        for name, color in zip(_classes(feature), (YES, NO), strict=True)
    ]


def space(
    points: Array, labels: Array, features: Sequence[str], first: str, rows: Array | None = None
) -> go.Figure:
    """Training points in three dimensions, with a dropdown that colours them by each feature.

    `rows` are the points' places in train, if some sentences were left out.
    """
    shown = some_rows(len(points), MOST_POINTS)
    rows, labels = (shown if rows is None else rows[shown]), labels[shown]
    x, y, z = points[shown, :3].astype("f4").T
    active = list(features).index(first)
    cloud = go.Scatter3d(x=x, y=y, z=z, **_points("train", rows, labels[:, active], 2))
    buttons = [
        {
            "label": _plain(name),
            "method": "restyle",
            "args": [{"marker.color": [_packed(c, "u1"), YES, NO], "name": ["", *_classes(name)]}],
        }
        for name, c in zip(features, labels.T, strict=True)
    ]
    figure = go.Figure([cloud, *_key(go.Scatter3d, first, x=[None], y=[None], z=[None])], _LAYOUT)
    return figure.update_layout(
        margin={"l": 0, "r": 0, "t": 45, "b": 0},
        scene={f"{axis}axis": {"title": f"PC {n}", "nticks": 6} for n, axis in enumerate("xyz", 1)},
        scene_camera={"eye": {"x": 1.7, "y": 1.4, "z": 1.2}, "center": {"z": -0.25}},
        updatemenus=[{"buttons": buttons, "active": active, "x": 0, "xanchor": "left", "y": 1.07}],
    )


def turning(regions: Regions, labels: Array, stops: Mapping[int, tuple[Array, float]]) -> go.Figure:
    """A slider over angles. Each stop has the turned test points and the share flipped."""
    rows = some_rows(len(labels), 1_500)
    backdrop = go.Heatmap(
        x=regions.ticks, y=regions.ticks, z=(regions.logits > 0).astype("u1"), zsmooth="best",
        colorscale=[[0, PALE_NO], [1, PALE_YES]], zmin=0, zmax=1, showscale=False, hoverinfo="skip",
        name=f"the model says {_plain(regions.feature)}",
    )  # fmt: skip
    steps = []
    for angle, (points, changed) in stops.items():
        x, y = (_packed(axis, "f4") for axis in points[rows].T)
        title = f"{changed:.0%} of answers flipped"
        change = [{"x": [x], "y": [y]}, {"title.text": title}, [1]]
        steps.append({"label": f"{angle}°", "method": "update", "args": change})
    x, y = next(iter(stops.values()))[0][rows].astype("f4").T
    cloud = go.Scatter(x=x, y=y, **_points("test", rows, labels[rows], 5))
    key = _key(go.Scatter, regions.feature, x=[None], y=[None])
    figure = go.Figure([backdrop, cloud, *key], _LAYOUT)
    frame = {"range": regions.ticks[[0, -1]].tolist(), "constrain": "domain", "zeroline": False}
    return figure.update_layout(
        height=640,
        margin={"l": 50, "r": 10, "t": 70, "b": 10},
        title={"text": "Drag the slider to turn the plane", "font_size": 14, "y": 0.98},
        xaxis={"title": _plain(regions.names[0]), **frame},
        yaxis={"title": _plain(regions.names[1]), "scaleanchor": "x", **frame},
        sliders=[{"steps": steps, "currentvalue": {"prefix": "turned by "}, "pad": {"t": 45}}],
    )
