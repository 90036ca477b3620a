"""The watchdog on the MuJoCo biped with the committed policy: true and false positives."""

import numpy as np
import pytest

from helpers.builders import make_box, make_scene
from helpers.bundles import COMMITTED_BUNDLE
from latentnav.evaluation.runner import generate_suite_scenes
from latentnav.runtime.front_end import parse_training_camera
from latentnav.runtime.navigator import Navigator
from latentnav.runtime.watchdog import Reading, Safety, Watchdog
from latentnav.sim.simulator import Simulator
from latentnav.task.types import Outcome

pytestmark = pytest.mark.slow

WALL = make_box(3, 0, (0.2, 3, 1.5))


def build_walls(x, y, half_width):
    """Return four walls around a square."""
    side = 2 * half_width
    return [
        *(make_box(x + offset, y, (0.1, side, 1.5)) for offset in (-half_width, half_width)),
        *(make_box(x, y + offset, (side, 0.1, 1.5)) for offset in (-half_width, half_width)),
    ]


class ClosedLoopRobot:
    def __init__(self, seed=0, **scene_fields):
        self.watchdog, self.now = (
            Watchdog(Navigator(COMMITTED_BUNDLE), Safety(goal_radius=0.2)),
            0.0,
        )
        self.load_scene(make_scene(**{"goal": (6, 0), "time_limit": 200} | scene_fields), seed)

    def load_scene(self, scene, seed=0):
        camera = parse_training_camera(self.watchdog.navigator.manifest)
        self.simulator, self.has_contact = Simulator(scene, camera, seed), False

    def run_for(self, duration, steps_per_call=1, **overrides):
        """Return the states and the distance moved. `overrides` replace readings' values."""
        states, start, end_time = [], self.simulator.frame.pose[:2], self.now + duration
        while self.now < end_time and self.simulator.outcome is None:
            frame = self.simulator.frame
            values = {"mask": frame.mask, "goal": frame.goal, "tilt": frame.tilt} | overrides
            readings = {name: Reading(value, self.now) for name, value in values.items()}
            command, status = self.watchdog.step(self.now, **readings)
            states.append(status.state)
            for _ in range(steps_per_call):
                self.has_contact |= bool(self.simulator.step(command).contact)
                self.now += 0.25
        return states, np.linalg.norm(self.simulator.frame.pose[:2] - start)


def test_tilt_stop_stays_latched_after_a_fall_until_a_new_goal():
    moving_box = make_box(0, 3, (2, 0.3, 1.5), path=[(0, 0, 3), (3, 0, -3)])
    robot = ClosedLoopRobot(obstacles=[moving_box])
    robot.run_for(10)
    assert robot.simulator.outcome == Outcome.FALL
    fallen_tilt = robot.simulator.frame.tilt
    robot.load_scene(make_scene(goal=(6, 0), time_limit=99))
    robot.run_for(1, tilt=fallen_tilt)
    states, distance = robot.run_for(10)
    assert set(states) == {"tilted"}
    assert distance < 0.15
    robot.watchdog.expect_new_goal()
    assert robot.run_for(10)[1] > 1


@pytest.mark.parametrize(
    ("fault", "state", "max_distance"),
    [("frozen mask", "camera_stale", 0.9), ("full mask", "camera_invalid", 0.25)],
)
def test_faulty_mask_stops_the_robot(fault, state, max_distance):
    robot = ClosedLoopRobot(obstacles=[WALL])
    robot.run_for(6)
    mask = robot.simulator.frame.mask if fault == "frozen mask" else np.ones((64, 64))
    states, distance = robot.run_for(15, mask=mask)
    assert (states[-1], robot.has_contact) == (state, False)
    assert distance < max_distance


def test_frozen_goal_stops_the_robot():
    robot = ClosedLoopRobot()
    states, distance = robot.run_for(30, goal=(6.0, 0.0))
    assert states[-1] == "no_progress"
    assert distance < 2.4


def test_loop_at_2_hz_stops_the_robot():
    robot = ClosedLoopRobot(obstacles=[WALL])
    robot.run_for(6)
    states, distance = robot.run_for(10, steps_per_call=2)
    assert set(states[3:]) == {"loop_stalled"}
    assert distance < 0.7


def test_robot_does_not_resume_after_a_long_outage():
    robot = ClosedLoopRobot()
    robot.run_for(5)
    robot.run_for(31, mask=None)
    states, distance = robot.run_for(5)
    assert set(states) == {"goal_expired"}
    assert distance < 0.15


@pytest.mark.parametrize("seed", range(3))
def test_enclosed_robot_reports_goal_unreachable_without_contact(seed):
    robot = ClosedLoopRobot(seed, goal=(5, -2), obstacles=build_walls(0, 0, 0.75))
    states, _ = robot.run_for(100)
    assert (states[-1], robot.has_contact) == ("goal_unreachable", False)


def test_enclosed_goal_is_reported_as_unreachable_without_contact():
    robot = ClosedLoopRobot(goal=(4, 0), obstacles=build_walls(4, 0, 1.2))
    states, _ = robot.run_for(190)
    assert (states[-1], robot.has_contact) == ("goal_unreachable", False)


def test_detour_out_of_a_trap_does_not_trigger_the_progress_monitor():
    robot = ClosedLoopRobot()
    for trap in generate_suite_scenes("traps", 4, seed=3):
        robot.load_scene(trap)
        robot.watchdog.expect_new_goal()
        assert set(robot.run_for(200)[0]) == {"walking"}
        assert robot.simulator.outcome == Outcome.SUCCESS


def test_waiting_for_a_dynamic_obstacle_does_not_trigger_the_progress_monitor():
    """A box oscillates in a corridor's only exit for 70 s."""
    walls = [make_box(0.5, y, (3, 0.1, 1.5)) for y in (-0.8, 0.8)] + [
        make_box(-1, 0, (0.1, 1.6, 1.5))
    ]
    waypoints = [(5 * index, 2.3 + 0.5 * (index % 2), 0) for index in range(15)]
    blocker = make_box(2.3, 0, (0.3, 2.6, 1.5), path=[*waypoints, (90, 2.3, 5)])
    robot = ClosedLoopRobot(obstacles=[*walls, blocker])
    assert set(robot.run_for(200)[0]) == {"walking"}
    assert robot.simulator.outcome == Outcome.SUCCESS
