"""Resampling of a bag's time series, each at its own rate, into episodes at 4 Hz."""

from collections.abc import Iterator
from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np

from latentnav.data.formats.common import compute_odometry, split_long_episode
from latentnav.data.formats.rosbag.config import LogConfig
from latentnav.data.formats.rosbag.time_series import BagTimeSeries, TimeSeries
from latentnav.task.robot_spec import CONTROL_DT, FALL_TILT_THRESHOLD
from latentnav.task.scenes.suites import GOAL_RADIUS
from latentnav.task.se2 import compose_poses, convert_to_polar, transform_to_local, wrap_to_pi
from latentnav.task.types import Frames, Outcome, create_frames, tree_index

JUMP_THRESHOLD = 0.5  # m or rad between messages; more indicates a reset or a new goal
MAX_PLAUSIBLE_SPEED = 3.0  # m/s or rad/s; motion at this speed is added to the jump threshold
MAX_SEGMENT_STEPS = 2400  # bounds the memory use of one episode


class CommandHistory:
    """A log's velocity commands as a piecewise constant function of time.

    Each `Twist` holds until the next one, or for `timeout` s. Before the first, the command is
    zero.
    """

    def __init__(self, velocity: TimeSeries, timeout: float | None) -> None:
        self._velocity, self._timeout = velocity, timeout or np.inf
        durations = np.minimum(np.diff(velocity.times), self._timeout)
        displacements = durations[:, None] * velocity.values[:-1]
        self._integrals = np.concatenate([np.zeros((1, 3)), displacements.cumsum(0)])

    def integrate_velocity(self, times: np.ndarray) -> np.ndarray:
        """Return (N, 3) commanded travel up to each time: m forward, m left and rad."""
        indices = self._velocity.find_latest_indices(times)
        durations = (times - self._velocity.times[indices]).clip(0, self._timeout)
        return self._integrals[indices] + durations[:, None] * self._velocity.values[indices]

    def compute_step_means(self, times: np.ndarray) -> np.ndarray:
        """Return the (N, 3) mean velocity over the step that ends at each time."""
        return (
            self.integrate_velocity(times) - self.integrate_velocity(times - CONTROL_DT)
        ) / CONTROL_DT

    def compute_ages(self, times: np.ndarray) -> np.ndarray:
        """Return the age in s of the latest `Twist` at each time, or 0 if that `Twist` is zero."""
        indices = self._velocity.find_latest_indices(times)
        ages = (times - self._velocity.times[indices]).clip(min=0)
        return ages * self._velocity.values[indices].any(1)


class Segment(NamedTuple):
    """An episode whose `frames.mask` is still each image's index in the camera's topic."""

    times: np.ndarray  # of the frames, in s
    frames: Frames[np.ndarray]
    outcome: Outcome


class ResamplingResult(NamedTuple):
    """The resampled segments, and the counts of what was omitted."""

    segments: list[Segment]
    uncovered_image_count: int  # images during a gap in another sensor's messages
    fallen_frame_count: int  # frames between a fall and the recovery


def resample_time_series(
    bag_series: BagTimeSeries, commands: CommandHistory, config: LogConfig
) -> ResamplingResult:
    """Resample each interval in which no sensor has a gap or a jump onto its own 4 Hz grid.

    Intervals are also split at goal changes, at falls and after `MAX_SEGMENT_STEPS` steps.
    """
    max_gap = config.max_gap
    if bag_series.pose and bag_series.goal and bag_series.goal_is_relative:
        bag_series = bag_series._replace(
            goal=_transform_goal_to_odometry_frame(bag_series.goal, bag_series.pose),
            goal_is_relative=False,
        )
    times = bag_series.camera.times
    sensors = {"camera": _ContinuousRuns(bag_series.camera, max_gap)}
    if bag_series.tilt:
        sensors["tilt"] = _ContinuousRuns(bag_series.tilt, max_gap)
    if bag_series.pose:
        sensors["pose"] = _ContinuousRuns(bag_series.pose, max_gap, may_jump=True)
    if bag_series.goal and bag_series.goal_is_relative:
        sensors["goal"] = _ContinuousRuns(bag_series.goal, max_gap, may_jump=True)
    labels = [runs.find_run_indices(times) for runs in sensors.values()]
    if bag_series.goal and not bag_series.goal_is_relative:
        goal_changes = (
            np.linalg.norm(np.diff(bag_series.goal.values, axis=0), axis=1) > JUMP_THRESHOLD
        )
        labels.append(np.r_[0, goal_changes.cumsum()][bag_series.goal.find_latest_indices(times)])

    segments: list[Segment] = []
    uncovered_count, fallen_count = 0, 0
    for interval in _find_constant_spans(np.stack(labels, 1)):
        run_indices = [label[interval.start] for label in labels]
        if min(run_indices) < 0:
            uncovered_count += interval.stop - interval.start
            continue
        runs = {
            name: sensors[name].get_run(run_index)
            for name, run_index in zip(sensors, run_indices, strict=False)
        }
        runs["camera"] = tree_index(bag_series.camera, interval)
        fixed_goal = None if bag_series.goal_is_relative else bag_series.goal
        frame_times, frames = _sample_frames(runs, commands, fixed_goal, config)
        fallen_count += len(frame_times)
        for span, has_fallen in _split_at_falls(frames):
            fallen_count -= span.stop - span.start
            segments += _split_long_segment(frame_times[span], tree_index(frames, span), has_fallen)
    return ResamplingResult(segments, uncovered_count, fallen_count)


def split_segment(segment: Segment, is_valid: np.ndarray) -> Iterator[Segment]:
    """Yield each run of consecutive frames of `segment` for which `is_valid` is true."""
    for span in _find_constant_spans(is_valid[:, None]):
        frames = tree_index(segment.frames, span)
        is_last = span.stop == len(is_valid)
        outcome = segment.outcome if is_last else _infer_outcome(frames)
        is_fall_only = outcome == Outcome.FALL and len(frames.tilt) == 1
        if is_valid[span.start] and not is_fall_only:
            yield Segment(segment.times[span], frames, outcome)


class _ContinuousRuns:
    """A time series split into runs at gaps over `max_gap` s and, if `may_jump`, at jumps."""

    def __init__(self, series: TimeSeries, max_gap: float, may_jump: bool = False) -> None:
        intervals = np.diff(series.times)
        is_break = intervals > max_gap
        if may_jump:
            is_break |= (
                abs(np.diff(series.values, axis=0)).max(1)
                > JUMP_THRESHOLD + MAX_PLAUSIBLE_SPEED * intervals
            )
        self._series, self._run_indices = series, np.r_[0, is_break.cumsum()]

    def find_run_indices(self, times: np.ndarray) -> np.ndarray:
        """Return the index of the run that is within half a step of each time, or else -1."""
        sample_times, run_indices = self._series.times, self._run_indices
        nearest, before = (
            _find_nearest_indices(sample_times, times),
            self._series.find_latest_indices(times),
        )
        after = np.minimum(before + 1, len(sample_times) - 1)
        is_within_run = (
            (sample_times[before] <= times)
            & (times <= sample_times[after])
            & (run_indices[before] == run_indices[after])
        )
        is_near_sample = abs(sample_times[nearest] - times) <= CONTROL_DT / 2
        return np.where(is_within_run | is_near_sample, run_indices[nearest], -1)

    def get_run(self, run_index: int) -> TimeSeries:
        return tree_index(
            self._series, slice(*np.searchsorted(self._run_indices, [run_index, run_index + 1]))
        )


def _sample_frames(
    runs: dict[str, TimeSeries],
    commands: CommandHistory,
    fixed_goal: TimeSeries | None,
    config: LogConfig,
) -> tuple[np.ndarray, Frames[np.ndarray]]:
    """Return the times and the frames of one uninterrupted run of each sensor."""
    image_times = runs["camera"].times
    times = image_times[0] + CONTROL_DT * np.arange(
        round((image_times[-1] - image_times[0]) / CONTROL_DT) + 1
    )
    image_indices = _find_nearest_indices(image_times, times)
    fields = {
        "mask": runs["camera"].values[image_indices, 0].astype(int),
        "command": commands.compute_step_means(times) / config.velocity_per_command,
        "tilt": runs["tilt"].interpolate_values(times)
        if "tilt" in runs
        else np.zeros((len(times), 2)),
    }
    if "goal" in runs:
        fields["goal"] = np.stack(convert_to_polar(*_extrapolate_series(runs["goal"], times).T), -1)
    if "pose" in runs:
        poses = _extrapolate_series(runs["pose"], times)
        # Like its command, the first frame's motion covers the preceding step, where recorded.
        fields["motion"] = compute_odometry(
            poses, runs["pose"].interpolate_values(times[:1] - CONTROL_DT)
        )
        if fixed_goal:
            goals = fixed_goal.values[fixed_goal.find_latest_indices(image_times[image_indices])]
            fields["goal"] = np.stack(convert_to_polar(*transform_to_local(poses, *goals.T)), -1)
        fields["pose"] = np.c_[poses[:, :2], wrap_to_pi(poses[:, 2])]
    return times, create_frames(**fields)


def _split_at_falls(frames: Frames[np.ndarray]) -> Iterator[tuple[slice, bool]]:
    """Yield each upright span, including any fall frame that ends it, and whether one does."""
    is_fallen = abs(frames.tilt).sum(-1) > FALL_TILT_THRESHOLD
    for span in _find_constant_spans(is_fallen[:, None]):
        if not is_fallen[span.start]:
            has_fallen = span.stop < len(is_fallen)
            yield slice(span.start, span.stop + has_fallen), has_fallen


def _split_long_segment(
    times: np.ndarray, frames: Frames[np.ndarray], has_fallen: bool
) -> Iterator[Segment]:
    final_outcome = Outcome.FALL if has_fallen else _infer_outcome(frames)
    for span, outcome in split_long_episode(len(times), MAX_SEGMENT_STEPS, final_outcome):
        yield Segment(times[span], tree_index(frames, span), outcome)


def _infer_outcome(frames: Frames[np.ndarray]) -> Outcome:
    """Return the outcome of `frames` that end with the robot upright."""
    has_arrived = frames.goal is not None and frames.goal[-1, 0] < GOAL_RADIUS
    return Outcome.SUCCESS if has_arrived else Outcome.TIMEOUT


def _find_constant_spans(rows: np.ndarray) -> Iterator[slice]:
    """Return the slices of consecutive equal rows."""
    changes = np.flatnonzero((rows[1:] != rows[:-1]).any(1)) + 1
    return starmap(slice, pairwise([0, *changes.tolist(), len(rows)]))


def _find_nearest_indices(sample_times: np.ndarray, times: np.ndarray) -> np.ndarray:
    return np.searchsorted((sample_times[1:] + sample_times[:-1]) / 2, times)


def _extrapolate_series(series: TimeSeries, times: np.ndarray) -> np.ndarray:
    """Interpolate `series`, and extrapolate it at constant velocity just beyond its ends."""
    clipped_times = times.clip(series.times[0], series.times[-1])
    return 2 * series.interpolate_values(clipped_times) - series.interpolate_values(
        2 * clipped_times - times
    )


def _transform_goal_to_odometry_frame(goal: TimeSeries, pose: TimeSeries) -> TimeSeries:
    """Return base-frame goal detections in the odometry frame, where they remain valid."""
    offsets = np.c_[goal.values, np.zeros(len(goal.times))]
    return TimeSeries(
        goal.times, compose_poses(pose.interpolate_values(goal.times), offsets)[:, :2]
    )
