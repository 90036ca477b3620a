"""Import of a bag in two passes: first the time series, then the selected images."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from latentnav.data.formats.common import (
    DatasetImportOptions,
    EpisodeGenerator,
    NoteCallback,
    count_progress,
)
from latentnav.data.formats.rosbag import image_filters
from latentnav.data.formats.rosbag.bag import Bag, Topics, open_bag, select_topics
from latentnav.data.formats.rosbag.config import LogConfig
from latentnav.data.formats.rosbag.images import MaskConverter
from latentnav.data.formats.rosbag.resampling import (
    CommandHistory,
    Segment,
    resample_time_series,
    split_segment,
)
from latentnav.data.formats.rosbag.splits import group_split_files
from latentnav.data.formats.rosbag.time_series import BagTimeSeries, read_time_series
from latentnav.data.formats.rosbag.transforms import StaticTransforms
from latentnav.data.formats.units import MAX_COMMAND
from latentnav.task.robot_spec import CONTROL_DT, MAX_SPEED, compute_command_norm
from latentnav.task.types import Episode, tree_index
from latentnav.utils.exceptions import ConfigError, FormatError

FROZEN_REASON = "images that were frozen while the robot moved"
UNCOMMANDED_REASON = "images in which the robot moved before the first Twist"
UNCOVERED_REASON = "images taken while a sensor was silent"
FALLEN_REASON = "frames in which the robot lay fallen"
BLIND_REASON = "frames whose image held no information"
TWIST_FIELDS = ("linear.x", "linear.y", "angular.z")
COMMAND_MARGIN = 1.01  # a factor on the command limits, for rounding


def read_bag_episodes(
    files: list[Path], options: DatasetImportOptions, note: NoteCallback
) -> EpisodeGenerator:
    """Yield the episodes of `files`. The parts of a split recording are read as one."""
    if (config := options.log) is None:
        raise ValueError("a ROS log needs `DatasetImportOptions.log`")
    if options.actions or options.ending:
        raise ConfigError(
            f"{files[0]}: --actions and --ending do not apply to a ROS log; omit them"
        )
    for paths in group_split_files(files, note):
        notes = [f"read {len(paths)} files as one split recording"] if len(paths) > 1 else []
        with open_bag(paths) as bag:
            yield from _read_recording(bag, options, config, notes.append)
        for text in notes:
            note(f"{paths[0].name}: {text}")


def _read_recording(
    bag: Bag, options: DatasetImportOptions, config: LogConfig, note: NoteCallback
) -> EpisodeGenerator:
    topics = select_topics(bag, options.names)
    transforms = StaticTransforms(bag, config.base_frame)
    converter = MaskConverter(bag, topics, transforms, config, options.masks)
    _report_inputs(topics, converter, note)
    series = read_time_series(bag, topics, transforms, converter.compute_checksum, config, note)
    omitted_counts: Counter[str] = Counter()
    segments = _select_segments(bag, topics, series, converter.is_mask, config, omitted_counts)
    if config.is_velocity_scale_default:
        _require_command_range(segments, config, f"{bag.name}: {topics.command}")

    max_step_count, has_obstacle = -1, False
    for episode in _attach_masks(segments, bag, topics.camera, converter, omitted_counts):
        max_step_count = max(max_step_count, episode.steps)
        has_obstacle |= bool(episode.frames.mask.any())
        yield episode
    omissions = [f"omitted {count} {reason}" for reason, count in omitted_counts.items() if count]
    if max_step_count < int(np.ptp(series.camera.times) > CONTROL_DT):
        if converter.blind_error or omitted_counts[FROZEN_REASON]:
            hint = converter.blind_error or "check the camera's driver"
            raise FormatError(
                f"{bag.name}: no step of {topics.camera} is usable: {', '.join(omissions)}; {hint}"
            )
        sensors = ", ".join(filter(None, (topics.camera, topics.imu, topics.odometry)))
        raise FormatError(
            f"{bag.name}: in no step is the robot upright with {sensors} all running"
            f"{''.join(f'; {text}' for text in omissions)}; "
            "raise --max-gap, check --imu-mounting, or omit a sensor with --map ROLE=none"
        )
    for text in omissions:
        note(text)
    _report_excess_speed(segments, note)
    if not has_obstacle:
        source = config.camera_file or "--hue, --saturation and --value"
        note("no mask shows an obstacle" + ("" if converter.is_mask else f"; check {source}"))


def _select_segments(
    bag: Bag,
    topics: Topics,
    series: BagTimeSeries,
    is_mask: bool,
    config: LogConfig,
    omitted_counts: Counter[str],
) -> list[Segment]:
    """Resample the usable parts of `series`, and count the rest in `omitted_counts` by reason."""
    commands = CommandHistory(series.velocity, config.command_timeout)
    threshold = image_filters.MASK_MOTION if is_mask else image_filters.IMAGE_MOTION
    is_frozen = image_filters.find_frozen_images(series, commands, threshold, config.max_gap)
    is_uncommanded = image_filters.find_uncommanded_images(series) & ~is_frozen
    omitted_counts.update(
        {FROZEN_REASON: int(is_frozen.sum()), UNCOMMANDED_REASON: int(is_uncommanded.sum())}
    )
    camera = tree_index(series.camera, ~(is_frozen | is_uncommanded))
    if not camera.times.size:
        return []
    resampled = resample_time_series(series._replace(camera=camera), commands, config)
    omitted_counts.update(
        {
            UNCOVERED_REASON: resampled.uncovered_image_count,
            FALLEN_REASON: resampled.fallen_frame_count,
        }
    )
    if config.command_timeout is None:
        # The step before a segment's first frame may lie in a gap of the whole recording.
        times = np.concatenate([[], *(segment.times[1:] for segment in resampled.segments)])
        if (age := commands.compute_ages(times).max(initial=0)) > config.max_gap:
            raise FormatError(
                f"{bag.name}: {topics.command} is silent for {age:.1f} s after a non-zero Twist; "
                "pass --command-timeout SECONDS with the time after which the robot stops, or a "
                "longer time than the log if it holds a command until the next"
            )
    return resampled.segments


def _require_command_range(segments: list[Segment], config: LogConfig, location: str) -> None:
    """Reject commands beyond `MAX_COMMAND`, which suggest another robot's scale or other units."""
    commands = np.concatenate([np.zeros((1, 3)), *(segment.frames.command for segment in segments)])
    peaks, scales = abs(commands).max(axis=0), config.velocity_per_command
    if peaks[axis := peaks.argmax()] > MAX_COMMAND * COMMAND_MARGIN:
        raise FormatError(
            f"{location}: {TWIST_FIELDS[axis]} reaches {peaks[axis] * scales[axis]:.3g}, a command "
            f"of {peaks[axis]:.3g}, but gait units end at {MAX_SPEED}; pass --velocity-per-command "
            f"X Y YAW, the Twist for a command of 1 ({' '.join(map(str, scales))} keeps them)"
        )


def _attach_masks(
    segments: list[Segment],
    bag: Bag,
    topic: str,
    converter: MaskConverter,
    omitted_counts: Counter[str],
) -> Iterator[Episode]:
    """Yield `segments` with masks in place of image indices, split at images without one."""
    tilts: dict[int, tuple[float, float]] = {}  # of the first frame that shows each image
    for segment in segments:
        for index, (roll, pitch) in zip(segment.frames.mask, segment.frames.tilt, strict=True):
            tilts.setdefault(int(index), (float(roll), float(pitch)))
    messages = (pair for pair in enumerate(bag.read_messages([topic])) if pair[0] in tilts)
    masks: dict[int, np.ndarray | None] = {}
    with count_progress("images", len(tilts), min_total=500) as advance:
        for segment in segments:
            indices = segment.frames.mask.tolist()
            for index in indices:
                while index not in masks:  # images may arrive out of their stamps' order
                    next_index, (_, arrival, content) = next(messages)
                    masks[next_index] = converter.convert_image(content, arrival, tilts[next_index])
                    advance()
            is_valid = np.array([masks[index] is not None for index in indices])
            omitted_counts[BLIND_REASON] += int((~is_valid).sum())
            for _, frames, outcome in split_segment(segment, is_valid):
                mask = np.array([masks[index] for index in frames.mask.tolist()])
                yield Episode(None, frames._replace(mask=mask), outcome)
            for index in set(indices) - {indices[-1]}:  # the next segment may share the last
                del masks[index]


def _report_inputs(topics: Topics, converter: MaskConverter, note: NoteCallback) -> None:
    roles = {"mask" if converter.is_mask else "image": topics.camera}
    for role in ("camera_info", "imu", "command", "odometry", "goal"):
        roles[role] = getattr(topics, role)
    note("read " + ", ".join(f"{role}={topic}" for role, topic in roles.items() if topic))
    if converter.preprocessor.coverage < 1:
        note(f"its camera sees {int(100 * converter.preprocessor.coverage)}% of the trained view")
    if not topics.odometry:
        note("with no odometry, it cannot train the model of the robot's motion")


def _report_excess_speed(segments: list[Segment], note: NoteCallback) -> None:
    speeds = compute_command_norm(np.concatenate([segment.frames.command for segment in segments]))
    if excess_count := int((speeds > COMMAND_MARGIN * MAX_SPEED).sum()):
        note(
            f"{excess_count} of {len(speeds)} commands exceed the speed limit, by a factor of up "
            f"to {speeds.max() / MAX_SPEED:.2f}; check --velocity-per-command"
        )
