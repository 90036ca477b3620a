import math

import numpy as np
import pytest
from filterpy.kalman import MerweScaledSigmaPoints, UnscentedKalmanFilter, unscented_transform
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from latentnav.localization.filter import Filter

SENSOR_NOISE, MOTION_NOISE = np.array([0.2, 0.035]), np.array([0.05, 0.02, 0.04])
angles = st.floats(-math.pi, math.pi)


def wrap_angle(angle):
    return np.angle(np.exp(1j * angle))


def compute_range_bearing(pose, position):
    dx, dy = np.subtract(position, pose[:2])
    return np.array([math.hypot(dx, dy), wrap_angle(math.atan2(dy, dx) - pose[2])])


def apply_motion(state, distance, turn):
    heading = state[2] + turn
    step = [distance * math.cos(heading), distance * math.sin(heading), turn]
    return np.r_[state[:3] + step, state[3:]]


def create_rotation_matrix(angle):
    cos, sin = math.cos(angle), math.sin(angle)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def compose_sensor_pose(pose, sensor_pose):
    return pose[:3] + create_rotation_matrix(pose[2]) @ sensor_pose


def create_sigma_points(size):
    return MerweScaledSigmaPoints(size, alpha=1, beta=2, kappa=3 - size)


def run_filterpy_transform(mean, covariance, function):
    points = create_sigma_points(len(mean))
    outputs = np.array([function(point) for point in points.sigma_points(mean, covariance)])
    return unscented_transform(outputs, points.Wm, points.Wc)


def run_filterpy_update(mean, covariance, measurement, model):
    """Run a UKF update with all 2n + 1 sigma points. The prediction step only generates them."""
    size = len(mean)
    reference = UnscentedKalmanFilter(size, 2, 1, model, lambda x, dt: x, create_sigma_points(size))
    reference.x, reference.P, reference.Q = mean, covariance, np.zeros((size, size))
    reference.predict()
    reference.update(measurement, R=np.diag(SENSOR_NOISE**2))
    return reference.x, reference.P


def assert_belief_equals(belief, mean, covariance, order=slice(None)):
    np.testing.assert_allclose(belief.mean[order], mean, atol=1e-9)
    np.testing.assert_allclose(belief.covariance[order][:, order], covariance, atol=1e-9)


@pytest.fixture(params=[(0, 0, 0), (0.22, -0.1, 0.4)], ids=["centered", "offset"])
def sensor_pose(request):
    return request.param


@pytest.fixture
def belief(sensor_pose):
    """Two of three landmarks are mapped, and everything is correlated."""
    belief = Filter(
        *SENSOR_NOISE,
        (1, -1, 0.3),
        (0.3, 0.2, 0.15),
        known=[(6, 3)],
        capacity=3,
        sensor_pose=sensor_pose,
    )
    for landmark, bearing in ((10, 0.5), (11, -0.8)):
        belief.predict(0.7, 0.1, MOTION_NOISE)
        belief.add(landmark, 5, bearing)
    belief.predict(0.7, 0.1, MOTION_NOISE)
    return belief


def test_predict_matches_filterpy(belief):
    mean, covariance = run_filterpy_transform(
        belief.mean, belief.covariance, lambda x: apply_motion(x, 2, 0.4)
    )
    covariance[:3, :3] += (
        create_rotation_matrix(mean[2])
        @ np.diag(MOTION_NOISE**2)
        @ create_rotation_matrix(mean[2]).T
    )
    belief.predict(2, 0.4, MOTION_NOISE)
    assert_belief_equals(belief, mean, covariance)


def test_observe_known_landmark_matches_filterpy(belief, sensor_pose):
    expected = run_filterpy_update(
        belief.mean,
        belief.covariance,
        [4.4, 0.3],
        lambda x: compute_range_bearing(compose_sensor_pose(x, sensor_pose), (6, 3)),
    )
    belief.observe([0], [4.4], [0.3])
    assert_belief_equals(belief, *expected)


@pytest.mark.parametrize(
    ("landmark", "order"), [(10, [0, 1, 2, 3, 4, 5, 6]), (11, [0, 1, 2, 5, 6, 3, 4])]
)
def test_observe_mapped_landmark_matches_filterpy(belief, sensor_pose, landmark, order):
    mean, covariance = belief.mean[order], belief.covariance[order][:, order]
    measurement = compute_range_bearing(mean, mean[3:5]) + np.array([0.3, -0.05])
    expected = run_filterpy_update(
        mean,
        covariance,
        measurement,
        lambda x: compute_range_bearing(compose_sensor_pose(x, sensor_pose), x[3:5]),
    )
    belief.observe([landmark], measurement[:1], measurement[1:])
    assert_belief_equals(belief, *expected, order)


def test_add_matches_filterpy(belief, sensor_pose):
    order = [0, 1, 2, 7, 8, 3, 4, 5, 6]
    covariance = np.diag(np.r_[np.zeros(7), SENSOR_NOISE**2])
    covariance[:7, :7] = belief.covariance
    expected = run_filterpy_transform(
        np.r_[belief.mean, 4, 1][order],
        covariance[order][:, order],
        lambda x: np.r_[
            x[:3], apply_motion(compose_sensor_pose(x, sensor_pose), x[3], x[4])[:2], x[5:]
        ],
    )
    belief.add(12, 4, 1)
    assert_belief_equals(belief, *expected, order)


@given(heading=angles | st.just(math.pi), bearing=angles | st.just(math.pi))
def test_belief_is_rotation_equivariant_across_angle_wraparound(heading, bearing):
    def process_frame(initial_heading):
        position = 4 * np.array(
            [math.cos(initial_heading + bearing), math.sin(initial_heading + bearing)]
        )
        belief = Filter(*SENSOR_NOISE, (0, 0, initial_heading), (0.1, 0.1, 0.2), known=[position])
        belief.predict(0, 0, MOTION_NOISE)
        belief.observe([0], [4.1], [wrap_angle(bearing + 0.1)])
        return belief

    reference, rotated, turn = (
        process_frame(0),
        process_frame(heading),
        create_rotation_matrix(heading),
    )
    assert reference.mean[2] == pytest.approx(-0.1, abs=0.01)
    assert abs(rotated.mean[2]) <= math.pi
    assert wrap_angle(rotated.mean[2] - heading) == pytest.approx(reference.mean[2], abs=1e-3)
    # Sigma points lie along the world's axes, so the two agree closely but not exactly.
    np.testing.assert_allclose(rotated.mean[:2], (turn @ reference.mean)[:2], atol=1e-3)
    np.testing.assert_allclose(rotated.covariance, turn @ reference.covariance @ turn.T, atol=1e-4)


@pytest.mark.parametrize("mapped", [False, True], ids=["localization", "slam"])
def test_estimation_errors_are_consistent_with_covariance(mapped):
    """The NEES of a consistent filter is chi-squared. The heading crosses ±π."""
    generator, run_count, total_nees = np.random.default_rng(1), 150, 0.0
    positions = np.array([(4, 1), (-3, 4), (0, -4)])
    for _ in range(run_count):
        pose = generator.normal((0, 0, 2), 0.01)
        known = () if mapped else positions
        belief = Filter(*SENSOR_NOISE, (0, 0, 2), (0.01,) * 3, known, capacity=3 * mapped)
        for _ in range(12):
            pose = apply_motion(pose, 0.3, 0.2)
            pose += create_rotation_matrix(pose[2]) @ generator.normal(0, MOTION_NOISE)
            belief.predict(0.3, 0.2, MOTION_NOISE)
            frame = generator.normal(
                [compute_range_bearing(pose, position) for position in positions], SENSOR_NOISE
            )
            belief.observe(range(3), *frame.T)
            for landmark in range(0 if belief.full else 3):
                belief.add(landmark, *frame[landmark])
        error = np.r_[pose, positions.ravel()][: len(belief.mean)] - belief.mean
        error[2] = wrap_angle(error[2])
        total_nees += error @ np.linalg.solve(belief.covariance, error)
    low, high = stats.chi2.interval(0.99, run_count * len(error))
    assert low < total_nees < high


def test_features_match_equations_10_to_14(belief, sensor_pose):
    mean, offer = belief.mean, (3.0, -0.4)
    candidate_position = apply_motion(compose_sensor_pose(mean, sensor_pose), *offer)[:2]
    distances = np.linalg.norm(mean[3:].reshape(-1, 2) - candidate_position, axis=1)
    distance, angle = compute_range_bearing(mean, (-9, -1))
    assert belief.features((-9, -1), offer) == pytest.approx(
        {
            "distance": distance,
            "angle": angle,
            "entropy": stats.multivariate_normal(cov=belief.covariance[:3, :3]).entropy(),
            "bearing": compute_range_bearing(mean, candidate_position)[1],
            "landmarks": 2,
            "spacing": distances.min(),
        }
    )


@pytest.mark.parametrize(
    "invalid_call",
    [
        lambda belief: belief.predict(math.nan, 0, MOTION_NOISE),
        lambda belief: belief.predict(1, 0, (0.1, 0.1)),
        lambda belief: belief.observe([0, 10], [4, 5], [0.1, math.inf]),
        lambda belief: belief.observe([0, 10], [4], [0.1]),
        lambda belief: belief.observe([0.5], [4], [0.1]),
        lambda belief: belief.add(10, 4, 0),
        lambda belief: belief.add(12, math.nan, 0),
    ],
)
def test_invalid_input_leaves_belief_unchanged(belief, invalid_call):
    before = belief.mean, belief.covariance
    with pytest.raises(ValueError, match=r"must be|already"):
        invalid_call(belief)
    assert_belief_equals(belief, *before)


def test_full_filter_ignores_unknown_landmarks_and_rejects_add(belief):
    belief.add(12, 4, 1)
    before = belief.mean, belief.covariance
    belief.observe([13, -1], [4, 4], [1, 1])
    belief.observe([], [], [])
    with pytest.raises(ValueError, match="full"):
        belief.add(13, 4, 1)
    assert_belief_equals(belief, *before)


def test_add_maps_landmark_from_sensor_pose():
    """The robot faces +y, so its left-facing sensor is at (0.9, 2.5) and faces -x."""
    belief = Filter(
        1e-6, 1e-6, (1, 2, math.pi / 2), (0, 0, 0), capacity=1, sensor_pose=(0.5, 0.1, math.pi / 2)
    )
    belief.add(0, 3, 0)
    assert belief.mean == pytest.approx([1, 2, math.pi / 2, -2.1, 2.5])


@pytest.mark.parametrize("invalid_pose", [(0.2, 0), (math.nan, 0, 0), (0.2, 0, 90)])
def test_filter_rejects_invalid_sensor_pose(invalid_pose):
    with pytest.raises(ValueError, match="sensor_pose"):
        Filter(*SENSOR_NOISE, sensor_pose=invalid_pose)


def test_heading_std_is_preserved_at_limit_and_rejected_above_it():
    belief = Filter(0.1, 0.1, spread=(0.1, 0.1, 1.5))
    belief.predict(0, 0, (0, 0, 0))
    assert belief.covariance[2, 2] == pytest.approx(1.5**2)
    with pytest.raises(ValueError, match="heading"):
        Filter(0.1, 0.1, spread=(0.1, 0.1, 3.14))
