"""Naming decision regions: turned, stretched and noisy ones, and ones that have no name."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from puzzle_helpers.tools.explain.shape_names import OTHER, name

TICKS = np.linspace(-3.5, 3.5, 161)


def radius(x, y):
    return np.hypot(x, y)


def angle(x, y):
    return np.arctan2(y, x)


# Each is positive where the answer is yes.
NAMED = {
    "disc": (lambda x, y: 1.1 - radius(x, y), ("rings", 1, True)),
    "hole": (lambda x, y: radius(x, y) - 0.7, ("rings", 1, False)),
    "diamond": (lambda x, y: 1.3 - abs(x) - abs(y), ("rings", 1, True)),
    "flower": (lambda x, y: 1 + 0.3 * np.sin(5 * angle(x, y)) - radius(x, y), ("rings", 1, True)),
    "annulus": (lambda x, y: 0.35 - abs(radius(x, y) - 1), ("rings", 2, False)),
    "target": (lambda x, y: np.cos(np.minimum(radius(x, y), 1.6) * 6) / 3, ("rings", 3, True)),
    "xor": (lambda x, y: x * y, ("sectors", 4, None)),
    "uneven xor": (lambda x, y: x * (y - x), ("sectors", 4, None)),
    "pinwheel": (lambda x, y: np.sin(3 * angle(x, y)), ("sectors", 6, None)),
    "ten slices": (lambda x, y: np.sin(5 * angle(x, y)), ("sectors", 10, None)),
    "ragged centre": (
        lambda x, y: np.where(radius(x, y) < 0.7, np.sin(5 * x + 1), np.sin(3 * angle(x, y))),
        ("sectors", 6, None),
    ),
    "spiral": (lambda x, y: np.sin(angle(x, y) + 6 * radius(x, y)), ("spiral", None, None)),
    "loose spiral": (lambda x, y: np.sin(angle(x, y) - 4 * radius(x, y)), ("spiral", None, None)),
    "four arms": (lambda x, y: np.sin(2 * angle(x, y) - 6 * radius(x, y)), ("spiral", None, None)),
}
UNNAMED = {
    "half": lambda x, y: x,
    "corner": lambda x, y: np.minimum(x, y) + 0.3,
    "parabola": lambda x, y: y + 0.7 - x**2,
    "wave": lambda x, y: y - np.sin(3 * x),
    "river": lambda x, y: 0.8 - abs(y - 0.7 * np.sin(2 * x)),
    "bent band": lambda x, y: 0.6 - abs(y + 0.4 - 0.4 * x**2),
    "checkerboard": lambda x, y: np.sin(3.5 * x) * np.sin(3.5 * y),
    "three by three": lambda x, y: np.cos(2.7 * x) * np.cos(2.7 * y),
    "islands": lambda x, y: 0.6 - radius(abs(x) - 0.9, y),
    "dartboard": lambda x, y: x * y * (radius(x, y) - 1.1),
    "horseshoe": lambda x, y: np.minimum(0.35 - abs(radius(x, y) - 1), 0.5 - x),
    "cross": lambda x, y: 0.45 - np.minimum(abs(x), abs(y)),
}


def seen(rule, seed):
    """A grid and points: the shape is turned, stretched, moved, and given a ragged edge."""
    rng = np.random.default_rng(seed)
    turn = np.linalg.qr(rng.normal(size=(2, 2)))[0]
    stretch = turn * [1, rng.uniform(1, 1.25)]  # what whitening leaves of any stretch
    grid = np.stack(np.meshgrid(TICKS, TICKS), axis=-1) - rng.uniform(-0.3, 0.3, 2)
    ragged = gaussian_filter(rng.normal(size=grid.shape), (3, 3, 0))
    x, y = np.moveaxis((grid + 0.03 * ragged / ragged.std()) @ stretch, -1, 0)
    points = rng.normal(size=(500, 2)) if seed % 2 else rng.uniform(-1.73, 1.73, (500, 2))
    return TICKS, rule(x, y), points


@pytest.mark.parametrize("shape", NAMED)
def test_a_shape_is_named_however_it_lies(shape):
    rule, expected = NAMED[shape]
    assert [name(*seen(rule, seed)) for seed in range(4)] == [expected] * 4


@pytest.mark.parametrize("shape", UNNAMED)
@pytest.mark.parametrize("seed", [pytest.param(0, marks=pytest.mark.slow), 1])
def test_a_shape_without_a_name_gets_none(shape, seed):
    assert name(*seen(UNNAMED[shape], seed)) == OTHER


@pytest.mark.parametrize("squares", [3, 4])
def test_a_checkerboard_with_gutters_is_not_taken_for_sectors(rng, squares):
    side = 12**0.5 / squares
    cells = rng.integers(squares, size=(1500, 2)) + rng.uniform(0.15, 0.85, (1500, 2))
    wave = np.sin(np.pi * np.clip(TICKS / side + squares / 2, 0.5, squares - 0.5))
    assert name(TICKS, np.outer(wave, wave), (cells - squares / 2) * side) == OTHER


@pytest.mark.parametrize(
    ("logits", "expected"),
    [
        (TICKS, OTHER),
        (0.5 - abs(TICKS - 0.3), ("band", None, True)),
        (np.cos(np.pi * TICKS / 0.8), ("stripes", 5, None)),
        (abs(TICKS - 1) - 0.7, ("band", None, False)),
        (abs(abs(TICKS) - 1.5) - 1, ("band", None, True)),  # It crosses again where no point lies.
    ],
)
def test_a_line_is_named_by_the_stripes_that_hold_points(logits, expected):
    assert name(TICKS, np.tile(logits, (161, 1)), np.linspace(-1.9, 1.9, 999)[:, None]) == expected
