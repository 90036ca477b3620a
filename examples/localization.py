"""Run the filter and two trained policies in a robot's control loop.

Run this script from the project directory. `SimulatedRobot` simulates the drive and the sensor.
"""

import math
import sys
from typing import NamedTuple

import numpy as np

from latentnav.localization.filter import Filter

sys.path.insert(0, "models/localization/speed")
from policy import load  # requires only NumPy; every task's directory has a copy

generator = np.random.default_rng(0)


class FieldOfView(NamedTuple):
    near: float  # m
    far: float  # m
    angle: float  # rad to either side


class SimulatedRobot:
    """A simulated robot. Replace it with your own drive and landmark detector."""

    def __init__(self, landmarks: np.ndarray) -> None:
        self.position, self.heading, self.landmarks = np.zeros(2), 0.0, landmarks

    def drive(self, distance: float, turn: float) -> None:
        """Rotate by `turn` rad and then drive `distance` m, with heading noise."""
        self.heading += turn
        self.position += distance * np.array([math.cos(self.heading), math.sin(self.heading)])
        self.heading += generator.normal(0, 0.06 * math.sqrt(distance))

    def detect_landmarks(
        self, view: FieldOfView, detection_probability: float, sensor_noise: tuple[float, float]
    ) -> list[np.ndarray]:
        """Return the IDs, ranges and bearings of the detected landmarks in `view`.

        `sensor_noise` holds the standard deviations of a range in m and of a bearing in rad.
        """
        dx, dy = (self.landmarks - self.position).T
        ranges, bearings = np.hypot(dx, dy), np.arctan2(dy, dx) - self.heading
        is_visible = (
            (view.near < ranges) & (ranges < view.far) & (np.cos(bearings) >= np.cos(view.angle))
        )
        ids = np.flatnonzero(is_visible & (generator.random(len(ranges)) < detection_probability))
        return [
            ids,
            generator.normal(ranges[ids], sensor_noise[0]),
            generator.normal(bearings[ids], sensor_noise[1]),
        ]


def run_speed_selection() -> None:
    """Drive 8 m over a mapped floor, with a camera whose motion blur increases with speed."""
    landmark_positions = generator.uniform((-1, -2), (10, 2), (880, 2))
    robot, goal, sensor_noise, dt = (
        SimulatedRobot(landmark_positions),
        (8.0, 0.0),
        (0.05, 0.05),
        0.1,
    )
    belief, policy = (
        Filter(*sensor_noise, known=landmark_positions),
        load("models/localization/speed/learned.json"),
    )
    speed, elapsed_time = 0.0, 0.0
    while (features := belief.features(goal))["distance"] > 0.1 and elapsed_time < 60:
        target_speed = policy.act(**features) if abs(features["angle"]) < math.pi / 2 else 0.0
        speed += np.clip(target_speed - speed, -0.45 * dt, 0.45 * dt)
        distance, turn = speed * dt, np.clip(2 * features["angle"], -1.5, 1.5) * dt
        robot.drive(distance, turn)
        belief.predict(distance, turn, np.array([0.12, 0.04, 0.10]) * math.sqrt(distance))
        detection_probability = 0.8 / (1 + math.exp((speed - 0.32) / 0.04))
        belief.observe(
            *robot.detect_landmarks(
                FieldOfView(0.4, 0.9, 0.46), detection_probability, sensor_noise
            )
        )
        elapsed_time += dt
    print(
        f"speed: {math.dist(robot.position, goal):.2f} m from the goal after {elapsed_time:.1f} s"
    )


def run_landmark_selection() -> None:
    """Drive 44 m without a map, with capacity for 10 of the 50 landmarks."""
    robot = SimulatedRobot(generator.uniform((-8, -15), (52, 15), (50, 2)))
    goal, sensor_noise = (44, 0), (0.2, 0.035)
    belief = Filter(*sensor_noise, capacity=10)
    policy = load("models/localization/landmarks-goal/learned.json")
    while (features := belief.features(goal))["distance"] > 0.1:
        measurements = robot.detect_landmarks(FieldOfView(0, 10, math.pi), 1.0, sensor_noise)
        belief.observe(*measurements)
        for landmark_id, *measurement in zip(*measurements, strict=True):
            if belief.full or belief.holds(landmark_id):
                continue
            if policy.act(**belief.features(goal, offer=measurement)) == "accept":
                belief.add(landmark_id, *measurement)
        distance = min(features["distance"], 0.5)
        robot.drive(distance, features["angle"])
        belief.predict(distance, features["angle"], np.array([0.05, 0, 0.06]) * math.sqrt(distance))
    print(f"landmarks: {math.dist(robot.position, goal):.2f} m from the goal")


if __name__ == "__main__":
    run_speed_selection()
    run_landmark_selection()
