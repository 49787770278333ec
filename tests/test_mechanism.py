import numpy as np
import pytest
from puzzle_helpers.analysis.boundary import answer_map, boundary, hinges
from puzzle_helpers.analysis.reading import reading, tenants
from support import diamond_puzzle

from puzzle_helpers import audit
from puzzle_helpers.analysis import interventions, rules
from puzzle_helpers.analysis.audit import moment_gaps, turns
from puzzle_helpers.analysis.subspace import Subspace
from puzzle_helpers.training.shapes import SHAPES, TURNS, even_spiral

PUZZLE = diamond_puzzle()
AXES = Subspace(np.full(3, 20.0), np.eye(3), np.eye(3))
PLANE = AXES[:2]
EDGE = boundary(PUZZLE, "inner", PLANE)


def test_the_subspace_and_its_tenants_are_found():
    found = reading(PUZZLE, "inner")
    shares = tenants(PUZZLE, "inner", found)
    assert found.needed == 2 and min(shares.x, shares.y) > 0.98 and shares.z < 0.02
    assert reading(PUZZLE, "z").needed == 1


def test_the_short_rule_is_the_planted_one():
    assert rules.short_rule(EDGE).formula(["x", "y"]) == "|x / 1.00| + |y / 2.00| < 1"
    assert EDGE.radius(np.array([[0.5, 0], [0, -4]])) == pytest.approx([0.5, 2], abs=0.01)
    ticks, logits = answer_map(PUZZLE, "inner", PLANE, 2)
    assert logits == pytest.approx(1 - np.abs(ticks) - np.abs(ticks)[:, None] / 2)


def test_a_linear_feature_has_no_closed_boundary():
    assert boundary(PUZZLE, "x", PLANE) is None


def test_hinges_give_the_logit_and_the_fuller_rule_keeps_those_that_bend(rng):
    points, units = rng.normal(size=(500, 3)), hinges(PUZZLE, "inner", AXES)
    logits = PUZZLE.logits(AXES.point(points))[:, 3]
    assert units.terms(points).sum(1) + units.bias == pytest.approx(logits)
    rule, kept = rules.full_rule(units, points)
    assert sorted(kept) == [0, 1, 3, 4] and (rule(points) == (logits > 0)).all()


def test_the_contest_separates_rules_that_tie_on_real_points():
    train = PLANE.coordinates(PUZZLE.activations().train)
    rivals = rules.rivals(EDGE, PLANE, train)
    table = rules.contest(PUZZLE, "inner", AXES, rivals)
    assert (table["agrees on test"] == 1).all()
    disputed = table["agrees where disputed"]
    assert disputed.idxmax() == "polygon from the weights" and disputed.max() > 0.99
    assert disputed["gate or XOR"] < 0.8


def test_the_radius_flips_the_feature_and_the_angle_its_hosts():
    radial = interventions.radial_doses(PUZZLE, "inner", PLANE, EDGE, [0, 1])
    assert list(radial.flip_rate) == [0, 1] and radial.side_effect.max() == 0
    assert radial.control_flip_rate.max() == 0 < radial.control_side_effect[1]
    half_turn = interventions.turning_doses(PUZZLE, "inner", PLANE, EDGE, [180]).loc[180]
    assert list(half_turn[["x", "y", "z", "inner"]]) == [1, 1, 0, 0]


def test_removing_the_wrong_plane_does_not_remove_the_feature():
    assert interventions.removal(PUZZLE, PLANE).inner["plane removed"] < 0.55
    assert interventions.removal(PUZZLE, AXES[2:]).inner["plane removed"] == 1


def test_a_control_moves_each_point_as_far_but_not_in_the_plane(rng):
    before = PUZZLE.activations().test
    edited = PLANE.move(before, rng.normal(size=(len(before), 2)))
    moved = interventions.control(PUZZLE, PLANE)(edited) - before
    assert np.linalg.norm(moved, axis=1) == pytest.approx(np.linalg.norm(edited - before, axis=1))
    assert np.abs(moved[:, :2]).max() < 1e-9


def test_the_audit_ranks_a_radius_above_a_direction():
    radius, direction = audit(PUZZLE, "inner"), audit(PUZZLE, "z")
    assert (direction["least_degree"], direction["least_width"]) == (1, 1)
    assert radius["least_degree"] == 2 and radius["least_width"] > 1
    assert radius["flip_rate"] == 1 and radius["control_flip_rate"] == radius["side_effect"] == 0
    assert radius["leak"] < 0.56


def test_the_audit_sees_a_leak_that_the_model_ignores():
    leaky = diamond_puzzle()
    for embeddings, labels in zip(leaky.embeddings, leaky.labels, strict=True):
        embeddings[:, 2] *= 1 + labels[:, 3]
    assert audit(leaky, "inner")["leak"] > 0.9


def test_turns_and_moments(rng):
    t, labels = np.linspace(0, 1, 4000), np.arange(4000) % 2
    ours, even = SHAPES["spiral"](labels, t, t), even_spiral(labels, t, t)
    assert turns(ours[labels == 1]) == pytest.approx(TURNS, abs=0.1)
    assert turns(rng.normal(size=(500, 2))) == turns(SHAPES["rings"](0 * t, t, t)) == 0
    assert max(moment_gaps(ours, labels, 3)) < 0.005 and max(moment_gaps(even, labels, 3)) > 0.1
