from pathlib import Path

import numpy as np
import pytest
from benchmark import plain_recipe
from puzzle_helpers.training.warp import warp, warp_plane
from support import synthetic_puzzle

from puzzle_helpers import SHAPES, PuzzleError, ShapeNotReached, plant, solve
from puzzle_helpers.analysis.audit import scorecard
from puzzle_helpers.analysis.subspace import variance_shares
from puzzle_helpers.arrays import Splits
from puzzle_helpers.making.disguise import disguise
from puzzle_helpers.making.heads import plain_head, radius_head
from puzzle_helpers.training.blueprint import free_directions
from puzzle_helpers.training.recipe import Recipe, retrain


@pytest.fixture(scope="module")
def spiral(blank):
    return plant(blank, "c", SHAPES["spiral"])


def test_the_warp_matches_the_original_on_every_branch():
    table = np.loadtxt(Path(__file__).with_name("warp-reference.csv"), delimiter=",", skiprows=1)
    assert warp(table[:, 1:3], table[:, 0]) == pytest.approx(table[:, 3:], abs=1e-6)


@pytest.mark.parametrize("mirror", [1, -1])
def test_the_band_always_rises_to_the_right(rng, mirror):
    labels = np.arange(1000) % 2
    points = rng.normal(size=(1000, 2)) * [3, 1]
    points[:, 1] += mirror * 0.3 * points[:, 0] * (2 * labels - 1)
    band = warp_plane(points, labels).coordinates(points[labels == 1])
    assert np.corrcoef(band.T)[0, 1] > 0.3


def test_the_recipe_follows_a_plain_loop_and_trains_two_layers(blank):
    puzzle = plain_head(blank, 0)
    activations, labels = puzzle.activations(), puzzle.labels_of("a")
    plane = warp_plane(activations.train, labels.train)
    goal = Splits(*map(warp, activations.map(plane.coordinates), labels))
    ours = retrain(puzzle, plane, goal, Recipe(epochs=3))
    plain = plain_recipe(puzzle.head, puzzle.embeddings.train, plane, goal.train, epochs=3)
    assert ours.losses == pytest.approx(plain, rel=0.01)
    pairs = zip(puzzle.head.weights(), ours.puzzle.head.weights(), strict=True)
    assert [(old[0] != new[0]).any() for old, new in pairs] == [False, True, True, False, False]


def test_free_directions_carry_no_label(blank):
    embeddings, labels = blank.embeddings.train, blank.labels.train
    along = embeddings @ free_directions(embeddings, labels, 0, seed=0)
    correlations = np.corrcoef(along.T, labels.T)[: along.shape[1]]
    assert correlations == pytest.approx(np.eye(*correlations.shape), abs=1e-5)


def test_a_planted_spiral_is_read_by_the_model_and_not_by_probes(blank, spiral):
    card = scorecard(spiral.puzzle, "c")
    assert spiral.puzzle.head.sizes == blank.head.sizes and spiral.r2 > 0.95
    assert min(card["worst_accuracy"], card["flip_rate"], card["plane_neighbours"]) > 0.97
    assert max(v for k, v in card.items() if "degree" in k or "rest" in k) < 0.6
    assert card["turns"] > 2 and min(spiral.moved) > 0
    assert solve(spiral.puzzle).hidden == ["c"]


def test_an_ordinary_head_hides_nothing_and_fails_the_scorecard(blank):
    plain = plain_head(blank, 0)
    assert solve(plain).hidden == []
    assert scorecard(plain, "c")["layer_degree_1"] > 0.95


def test_two_hidden_features_are_both_found(blank):
    assert solve(radius_head(blank, {"a": ("b", "c"), "d": ("e", "f")}, 0)).hidden == ["a", "d"]


def test_a_shape_is_planted_in_a_deeper_head_at_a_later_layer():
    puzzle = synthetic_puzzle(3, hidden=(48, 20, 16, 12, 32, 40))
    puzzle.layer = 3
    planted = plant(puzzle, "a", SHAPES["helix"], effort=0.4)
    assert planted.puzzle.head.sizes == puzzle.head.sizes and planted.dimensions == 3


def test_a_shape_out_of_reach_reports_its_shortfall(blank):
    def overlapping(label, t, s):
        return np.column_stack([t, s])

    def product(label, t, s):
        return np.column_stack([(t - 0.5) * (s - 0.5) * 9, label])

    with pytest.raises(ShapeNotReached, match=r"test accuracy on 'a' is 0\.\d+"):
        plant(blank, "a", overlapping, effort=0.1)
    assert "R² is 0." in plant(blank, "a", product, effort=0.1, check=False).shortfall
    with pytest.raises(ShapeNotReached, match="too narrow"):
        plant(synthetic_puzzle(hidden=(8, 8, 8, 8)), "a", SHAPES["rings"])
    with pytest.raises(PuzzleError, match="2 or 3 columns"):
        plant(blank, "a", lambda label, t, s: t)


def test_a_disguise_keeps_answers_and_geometry_and_leaves_no_pattern(spiral):
    before = spiral.puzzle
    after = before.with_head(disguise(before.head, before.embeddings.train, 2, seed=0))
    assert (after.answers().test == before.answers().test).mean() > 0.999
    shares = [variance_shares(puzzle.activations().test) for puzzle in (before, after)]
    assert shares[0] == pytest.approx(shares[1], abs=1e-3)
    assert (after.activations().train.std(0) > 0).all()
    assert all((weight != 0).mean() > 0.99 for weight, _ in after.head.weights())


def test_the_output_layer_names_the_feature_until_it_is_disguised(spiral):
    def tells(head):
        """Whether the feature's row is the longest, and whether it is the densest."""
        weight = head.weights()[-1][0]
        length = np.linalg.norm(weight, axis=1)
        return np.argmax([length, np.abs(weight).sum(1) / length], 1) == spiral.puzzle.index("c")

    head, embeddings = spiral.puzzle.head, spiral.puzzle.embeddings.train
    assert tells(head).any()
    disguised = [tells(disguise(head, embeddings, 2, seed)) for seed in range(30)]
    assert np.mean(disguised, axis=0).max() < 0.45
