"""The watchdog's state machine and stop ramp, with a stub policy."""

import gc
import math
import sys

import numpy as np
import pytest

from helpers.bundles import COMMITTED_BUNDLE
from helpers.stub_bundles import (
    MAX_FORWARD_GRAPH,
    NAN_OUTPUT_GRAPH,
    PASSTHROUGH_GRAPH,
    write_stub_bundle,
)
from latentnav.runtime.navigator import Navigator
from latentnav.runtime.perception.obstacle_mask import build_mask
from latentnav.runtime.watchdog import Reading, Safety, Status, Watchdog

VALID_READINGS = {"mask": np.zeros((64, 64), np.uint8), "goal": (5.0, 0.0), "tilt": (0.0, 0.0)}


class ControlLoop:
    """A caller whose readings are fresh and valid unless a step overrides them."""

    def __init__(self, bundle_directory, **safety_options):
        self.watchdog, self.now = (
            Watchdog(Navigator(bundle_directory), Safety(**safety_options)),
            100.0,
        )
        self.step_count = 0

    def step(self, seconds=0.25, age=0.0, **overrides):
        self.now += seconds
        self.step_count += 1
        defaults = VALID_READINGS | {"goal": (5.0 + 1.5 * (self.step_count % 2), 0.0)}  # not frozen
        readings = {name: Reading(value, self.now) for name, value in defaults.items()}
        for name, value in overrides.items():
            readings[name] = None if value is None else Reading(value, self.now - age)
        return self.watchdog.step(self.now, **readings)

    def run_steps(self, step_count, **overrides):
        """Return the forward commands, rounded to three decimals, and the states."""
        outputs = [self.step(**overrides) for _ in range(step_count)]
        forward = [round(float(command[0]), 3) for command, _ in outputs]
        return forward, [status.state for _, status in outputs]


@pytest.fixture(scope="module")
def bundle_directory(tmp_path_factory):
    return write_stub_bundle(tmp_path_factory.mktemp("bundle"))


@pytest.fixture
def loop(bundle_directory):
    """A control loop that has reached full speed."""
    loop = ControlLoop(bundle_directory)
    assert loop.run_steps(30)[0][-1] == 0.65
    return loop


@pytest.mark.parametrize(
    ("overrides", "state"),
    [
        ({"goal": (0.39, 2.0)}, "arrived"),
        ({"mask": np.ones((64, 64))}, "camera_invalid"),
        ({"mask": np.arange(64 * 64).reshape(64, 64) > 1300}, "camera_invalid"),  # inverted
        ({"mask": None}, "camera_missing"),
        ({"tilt": None}, "imu_missing"),
        ({"goal": None}, "goal_missing"),
        ({"mask": VALID_READINGS["mask"], "age": 0.5}, "camera_stale"),
        ({"tilt": VALID_READINGS["tilt"], "age": 0.5}, "imu_stale"),
        ({"goal": VALID_READINGS["goal"], "age": 1.0}, "goal_stale"),
        ({"mask": VALID_READINGS["mask"], "age": -0.5}, "camera_invalid"),
        ({"mask": VALID_READINGS["mask"], "age": math.nan}, "camera_invalid"),
        ({"mask": VALID_READINGS["mask"][:9]}, "camera_invalid"),
        ({"mask": [[1], [1, 2]]}, "camera_invalid"),
        ({"tilt": (math.nan, 0.0)}, "imu_invalid"),
        ({"tilt": (0.0, 12.0)}, "imu_invalid"),
        ({"goal": (-1.0, 0.0)}, "goal_invalid"),
        ({"goal": (1e300, 0.0)}, "goal_invalid"),
        ({"goal": "ahead"}, "goal_invalid"),
        ({"seconds": 0.75}, "loop_stalled"),
        ({"seconds": 0.0}, "clock_jumped"),
        ({"seconds": -5.0}, "clock_jumped"),
    ],
)
def test_fault_stops_in_two_steps_reports_its_state_and_resets_the_policy(loop, overrides, state):
    assert loop.run_steps(3, **overrides) == ([0.325, 0, 0], [state] * 3)
    assert loop.run_steps(5) == ([0, 0, 0, 0.025, 0.05], ["resuming"] * 3 + ["walking"] * 2)
    assert loop.watchdog.navigator.state["steps"] == 2


@pytest.mark.parametrize(
    "overrides",
    [
        {"goal": (0.41, 0.0)},
        {"tilt": (0.24, -0.24)},
        {"mask": VALID_READINGS["mask"], "age": 0.49},
        {"mask": VALID_READINGS["mask"], "age": -0.1},
        {"goal": VALID_READINGS["goal"], "age": 0.99},
    ],
)
def test_readings_just_inside_each_limit_keep_walking(loop, overrides):
    assert loop.run_steps(2, **overrides) == ([0.65] * 2, ["walking"] * 2)


@pytest.mark.parametrize("release", [Watchdog.reset, Watchdog.expect_new_goal])
@pytest.mark.parametrize("tilt", [(0.0, -0.36), (0.26, 0.26), (math.pi, 0.0)])
def test_tilt_latches_until_a_reset_or_a_new_goal(loop, tilt, release):
    assert loop.run_steps(3, tilt=tilt, goal=(0.1, 0.0)) == ([0.325, 0, 0], ["tilted"] * 3)
    loop.run_steps(4, goal=None)  # as from a detector that loses its target
    assert loop.run_steps(40) == ([0] * 40, ["tilted"] * 40)
    release(loop.watchdog)
    assert loop.run_steps(5)[1][-1] == "walking"


def test_release_has_no_effect_while_the_robot_is_still_tilted(loop):
    loop.step(tilt=(1, 0))
    loop.watchdog.reset()
    loop.step(tilt=(1, 0))
    assert set(loop.run_steps(20)[1]) == {"tilted"}


@pytest.mark.parametrize("fault", [{"mask": None}, {"tilt": "?"}, {"goal": (5, 0), "age": 2}])
def test_outage_expires_the_goal_after_30_seconds(loop, fault):
    loop.run_steps(110, **fault)
    assert loop.run_steps(5)[1][-1] == "walking"
    loop.run_steps(120, **fault)
    assert loop.run_steps(20) == ([0] * 20, ["goal_expired"] * 20)
    loop.watchdog.expect_new_goal()
    assert loop.run_steps(5)[1][-1] == "walking"


def test_suspended_process_expires_the_goal(loop):
    loop.step(seconds=3600)
    assert set(loop.run_steps(20)[1]) == {"goal_expired"}


@pytest.mark.parametrize("goal", [None, (0.1, 0)])
def test_long_idle_time_without_a_goal_or_at_the_goal_is_no_outage(loop, goal):
    loop.run_steps(200, goal=goal)
    loop.step(seconds=3600)
    assert loop.run_steps(5)[1][-1] == "walking"


def test_loop_at_half_the_rate_stops_the_robot_until_it_is_fast_again(loop):
    forward, states = loop.run_steps(20, seconds=0.5)
    assert states == ["walking"] * 2 + ["loop_stalled"] * 18
    assert forward[3:] == [0] * 17
    assert loop.run_steps(5)[1][-1] == "walking"


def test_occasional_late_call_and_slightly_slow_loop_keep_walking(loop):
    for _ in range(3):
        assert set(loop.run_steps(1, seconds=0.7)[1] + loop.run_steps(15)[1]) == {"walking"}
    assert set(loop.run_steps(100, seconds=0.28)[1]) == {"walking"}


def test_repeated_mask_stops_the_robot_unless_it_is_empty(loop):
    """Full speed is 0.075 m a step, and an obstacle within 1 m may repeat for 0.25 m."""
    assert set(loop.run_steps(40)[1]) == {"walking"}
    near_obstacle = np.pad(np.ones((50, 8)), ((0, 14), (0, 56)))
    assert loop.run_steps(20, mask=near_obstacle)[1] == ["walking"] * 4 + ["camera_stale"] * 16
    assert loop.run_steps(5)[1][-1] == "walking"


def test_repeated_image_stops_the_robot_although_its_mask_is_empty(loop):
    empty = np.zeros((64, 64), bool)
    assert loop.run_steps(8, mask=build_mask(empty, empty, 7))[1][4:] == ["camera_stale"] * 4


@pytest.mark.parametrize("bearing", [0.0, 1.5, 3.0])
def test_frozen_goal_latches_after_2_m(loop, bearing):
    assert loop.run_steps(30, goal=(8, bearing))[1].index("no_progress") in (26, 27)
    assert set(loop.run_steps(20)[1]) == {"no_progress"}


def test_blocked_robot_latches_no_progress_despite_goal_noise(loop):
    goals = np.random.default_rng(0).normal((8, 0), 0.04, (30, 2))
    assert [loop.step(goal=goal).status.state for goal in goals][-1] == "no_progress"


def test_alternating_stale_images_stop_the_robot(loop):
    empty = np.zeros((64, 64), bool)
    states = [loop.step(mask=build_mask(empty, empty, n % 2)).status.state for n in range(9)]
    assert states[-1] == "camera_stale"


def test_fall_during_a_slow_loop_latches(loop):
    loop.run_steps(6, seconds=0.5)
    loop.run_steps(6, seconds=0.5, tilt=(1.5, 0))
    assert set(loop.run_steps(20)[1]) == {"tilted"}


def test_missed_detections_do_not_restart_the_outage_timer(loop):
    for _ in range(13):
        loop.run_steps(9, mask=None)
        loop.step(goal=None)
    assert set(loop.run_steps(20)[1]) == {"goal_expired"}


def test_close_waypoints_are_progress(loop):
    distances = [1.5 - (0.075 * step) % 0.5 for step in range(500)]
    assert {loop.step(goal=(distance, 0)).status.state for distance in distances} == {"walking"}


def test_follower_accepts_a_receding_goal_but_not_a_frozen_one(bundle_directory):
    loop, rng = ControlLoop(bundle_directory, goal_radius=0), np.random.default_rng(0)
    assert {loop.step(goal=goal).status.state for goal in rng.normal((2, 0), 0.03, (500, 2))} == {
        "walking"
    }
    states = [loop.step(goal=goal).status.state for goal in rng.normal((2, 0), 0.0005, (30, 2))]
    assert states[-1] == "no_progress"


def test_long_walk_away_from_the_goal_latches_as_unreachable(loop):
    states = [loop.step(goal=(8 + 0.075 * step, 3.0)).status.state for step in range(370)]
    assert states.index("goal_unreachable") == pytest.approx(360, abs=4)  # 90 s


@pytest.mark.parametrize(
    ("graph", "bearing", "timeout"),
    [(PASSTHROUGH_GRAPH, 0.0, 80), (MAX_FORWARD_GRAPH, 3.0, 90)],
    ids=["stall_timeout", "detour_timeout"],
)
def test_progress_timeouts_pause_while_an_obstacle_moves(tmp_path, graph, bearing, timeout):
    loop = ControlLoop(write_stub_bundle(tmp_path, graph))
    loop.watchdog.navigator.has_moving_obstacle = lambda: loop.step_count <= 400
    states = [loop.step(goal=(8 + 0.075 * step, bearing)).status.state for step in range(800)]
    assert set(states[:400]) == {"walking"}
    assert states.index("goal_unreachable") == pytest.approx(400 + 4 * timeout, abs=4)


def test_loop_stall_does_not_shorten_the_ramp(loop):
    command, status = loop.step(seconds=2.0)
    assert command[0] == pytest.approx(0.325, abs=1e-5)
    assert str(status) == "loop_stalled: 2.00 s passed between two steps"


def test_watchdog_recovers_from_a_nan_timestamp(loop):
    assert loop.run_steps(2, seconds=math.nan) == ([0.325, 0], ["clock_jumped"] * 2)
    loop.now = 0.0
    assert loop.run_steps(5)[1] == ["clock_jumped", *["resuming"] * 3, "walking"]


def test_ramp_completes_before_the_policy_resumes(bundle_directory):
    loop = ControlLoop(bundle_directory, stop_seconds=1.0, resume_seconds=0)
    loop.run_steps(30)
    loop.step(mask=None)
    assert loop.run_steps(4)[0] == [0.325, 0.162, 0, 0.025]


def test_intermittent_sensor_keeps_the_robot_stopped(loop):
    loop.run_steps(2, mask=None)
    for _ in range(5):
        assert loop.run_steps(3)[0] + loop.run_steps(1, mask=None)[0] == [0] * 4


def test_arrival_has_hysteresis_except_for_a_new_goal(loop):
    loop.step(goal=(0.3, 0))
    assert set(loop.run_steps(8, goal=(0.59, 0))[1]) == {"arrived"}
    assert loop.run_steps(4, goal=(0.61, 0))[1][-1] == "walking"
    loop.step(goal=(0.3, 0))
    loop.watchdog.expect_new_goal()
    assert loop.run_steps(4, goal=(0.45, 0))[1][-1] == "walking"


def test_zero_goal_radius_never_reports_arrival(bundle_directory):
    assert set(ControlLoop(bundle_directory, goal_radius=0).run_steps(3, goal=(0, 0))[1]) == {
        "walking"
    }


def test_fast_caller_speeds_up_neither_the_policy_nor_the_ramp(bundle_directory):
    loop = ControlLoop(bundle_directory)
    loop.run_steps(1000, seconds=0.01)
    assert loop.watchdog.navigator.state["steps"] == pytest.approx(40, abs=1)
    assert loop.run_steps(50, seconds=0.01, mask=None)[0][24::25] == [0.325, 0]


def test_caller_with_jitter_steps_the_policy_on_every_call(bundle_directory):
    loop, delays = ControlLoop(bundle_directory), np.random.default_rng(0).uniform(0, 0.06, 101)
    for seconds in 0.25 + np.diff(delays):
        loop.step(seconds)
    assert loop.watchdog.navigator.state["steps"] == 100


def test_policy_failure_stops_the_robot(tmp_path):
    command, status = ControlLoop(write_stub_bundle(tmp_path, NAN_OUTPUT_GRAPH)).step()
    assert (status.state, command.any()) == ("policy_failed", False)


def test_stop_ramps_down_with_the_status_of_the_caller(loop):
    loop.now += 0.25
    command, status = loop.watchdog.stop(loop.now, Status("button"))
    assert (command[0], str(status)) == (pytest.approx(0.325), "button")
    assert loop.run_steps(4)[0] == [0, 0, 0, 0.025]


def test_stop_takes_the_full_ramp_duration_for_a_fast_caller(loop):
    times = loop.now + 0.01 * np.arange(1, 51)
    forward = [loop.watchdog.stop(now, Status("button")).command[0] for now in times]
    assert forward == pytest.approx(np.linspace(0.65, 0, 51)[1:], abs=1e-5)


def test_step_returns_the_navigator_command_without_faults():
    loop, navigator = ControlLoop(COMMITTED_BUNDLE), Navigator(COMMITTED_BUNDLE)
    for _ in range(10):
        assert (loop.step(**VALID_READINGS).command == navigator.step(**VALID_READINGS)).all()


def test_only_the_policy_accelerates_under_random_faults(bundle_directory):
    loop, rng, previous_speed = ControlLoop(bundle_directory), np.random.default_rng(0), 0.0
    faults = [{}, {"mask": None}, {"tilt": None}, {"goal": (0, 0)}, {"seconds": -1.0}]
    for fault in rng.choice(faults, 3000, p=[0.96, 0.01, 0.01, 0.01, 0.01]):
        command, status = loop.step(**fault)
        if status.state == "walking":
            assert not fault
            assert 0 <= float(command[0]) - previous_speed <= 0.025
        else:
            assert command[0] == pytest.approx(max(previous_speed - 0.325, 0), abs=1e-5)
        previous_speed = float(command[0])


@pytest.mark.parametrize(
    ("safety_options", "message"),
    [
        ({"max_tilt": 20}, "radians"),
        ({"camera_timeout": math.inf}, "camera_timeout .*above 0"),
        ({"resume_seconds": 60}, "resume_seconds"),
        ({"stop_seconds": 0}, "stop_seconds"),
        ({"goal_radius": -1}, "goal_radius .*0 or more"),
        ({"loop_timeout": 0.2}, "loop_timeout .*0.25 s"),
    ],
)
def test_invalid_safety_options_are_rejected(bundle_directory, safety_options, message):
    with pytest.raises(ValueError, match=message):
        ControlLoop(bundle_directory, **safety_options)


@pytest.mark.slow
def test_memory_use_is_constant_over_100_000_steps(bundle_directory):
    loop = ControlLoop(bundle_directory)

    def count_blocks_after(step_count):
        for step in range(step_count):
            loop.step(**({"mask": "broken"} if step % 50 == 0 else {}))
        gc.collect()
        return sys.getallocatedblocks()

    before = count_blocks_after(1000)
    assert count_blocks_after(100_000) - before < 200  # one object kept at each stop would be 2,000
