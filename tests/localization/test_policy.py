import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree
from scipy.special import softmax

from latentnav.localization.baselines import create_dual_mode_steps_policy
from latentnav.localization.policy import NearestNeighbours, RadialBasis, Rules, load

GENERATOR = np.random.default_rng(0)
CENTERS, VALUES = GENERATOR.uniform(0, 4, (40, 2)), GENERATOR.normal(size=(40, 3))
STATES = {"distance": GENERATOR.uniform(-1, 9, 150), "angle": GENERATOR.uniform(-1, 1, 150)}
POINTS = np.c_[STATES["distance"].clip(0, 8) / 2, 2 * STATES["angle"] + 2]
AXES = {"distance": ([0, 8], [0, 4]), "angle": ([-1, 1], [0, 4])}
Q_FUNCTION_ARGUMENTS = list(AXES), ["a", "b", "c"], AXES, CENTERS.tolist(), VALUES.tolist()
RULES = Rules(["distance"], [0.1, 1.0], [{"distance": ([0, 2], [1, -1])}])


def test_nearest_neighbors_policy_matches_kd_tree():
    _, nearest = KDTree(CENTERS).query(POINTS, 5)
    expected = VALUES[nearest].mean(1).argmax(1)
    assert (NearestNeighbours(*Q_FUNCTION_ARGUMENTS, 5).select_actions(STATES) == expected).all()


def test_radial_basis_policy_matches_normalized_gaussians():
    weights = softmax(-np.square(POINTS[:, None] - CENTERS).sum(2) / (2 * 0.5**2), axis=1)
    assert (
        RadialBasis(*Q_FUNCTION_ARGUMENTS, 0.5).select_actions(STATES)
        == (weights @ VALUES).argmax(1)
    ).all()


@given(angle=st.floats(-math.pi, math.pi), entropy=st.floats(-20, 5))
def test_dual_mode_steps_policy_matches_paper_rule(create_task, angle, entropy):
    angle, entropy = round(angle, 3), round(entropy, 3)
    turn = "walk" if abs(angle) < math.radians(35) else "left" if angle > 0 else "right"
    policy = create_dual_mode_steps_policy(create_task("steps"), -4, 35)
    assert policy.act(distance=1, angle=angle, entropy=entropy) == (
        "stand" if entropy > -4 else turn
    )


@pytest.mark.parametrize(
    "policy",
    [RULES, RadialBasis(*Q_FUNCTION_ARGUMENTS, 0.5), NearestNeighbours(*Q_FUNCTION_ARGUMENTS, 5)],
)
def test_loaded_policy_selects_same_actions(policy, tmp_path):
    (tmp_path / "policy.json").write_text(policy.dumps())
    action_indices = load(tmp_path / "policy.json").select_actions(STATES)
    assert (action_indices == policy.select_actions(STATES)).all()
    assert len(set(action_indices)) > 1


@pytest.mark.parametrize("features", [{}, {"distance": math.nan}, {"distance": math.inf}])
def test_act_rejects_missing_or_non_finite_feature(features):
    with pytest.raises(ValueError, match="distance"):
        RULES.act(**features)


@pytest.mark.parametrize(
    "change", [{"format_version": 2}, {"kind": "Oracle"}, {"actions": []}, {"rules": [{"x": []}]}]
)
def test_load_rejects_invalid_or_newer_file(change, tmp_path):
    (tmp_path / "policy.json").write_text(json.dumps(json.loads(RULES.dumps()) | change))
    with pytest.raises(ValueError, match=r"policy\.json"):
        load(tmp_path / "policy.json")
