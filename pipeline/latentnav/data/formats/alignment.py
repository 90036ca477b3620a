"""Conversion of one episode's arrays from a file's time alignment to the store's.

In a store, frame t holds an observation and the command that was held since frame t - 1.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate

import numpy as np

from latentnav.data.formats import downsampling, units
from latentnav.data.formats.actions import compute_commands, reconcile_commands
from latentnav.data.formats.common import (
    DatasetImportOptions,
    NoteCallback,
    compute_odometry,
    split_long_episode,
    translate_read_errors,
)
from latentnav.data.formats.episode_boundaries import (
    DATASET_HINTS,
    END_FLAGS,
    infer_outcome,
    read_flags,
)
from latentnav.data.formats.field_mapping import (
    RECORDED_COMMAND,
    STEP_FIELD_ALIASES,
    Column,
    Columns,
)
from latentnav.data.formats.images import read_masks, read_rgb_images
from latentnav.data.plausibility import find_jumps, require_plausible_motion
from latentnav.data.validation import validate_field
from latentnav.task.scenes.schema import Scene
from latentnav.task.types import FIELDS, REQUIRED_FIELDS, Episode, FieldSpec, Outcome, create_frames
from latentnav.utils.exceptions import FormatError

MAX_EPISODE_STEPS = 14_400  # one hour; a longer episode is split, to bound memory use
IMAGE_FIELDS = ("mask", "rgb")
D4RL_GOAL_KEY = "infos/goal"


@dataclass(frozen=True)
class RawEpisode:
    """One episode of a file, before conversion.

    Attributes:
        location: The file and episode, for error messages.
        columns: The episode's rows, by field.
        next_columns: Each row's next observation, if the file has it.
        action_leads: Whether action t precedes frame t, so that action 0 is padding. Otherwise
            action t follows frame t.
        flags_lead: Whether a row's flags describe its own frame instead of the next.
        scene: The simulated scene, if the file records it.
        is_exported: Whether the file was exported from a store, so that no field is derived.
    """

    location: str
    columns: Columns
    next_columns: Columns = field(default_factory=dict)
    action_leads: bool = False
    flags_lead: bool = False
    scene: Scene | None = None
    is_exported: bool = False


def convert_raw_episode(
    raw_episode: RawEpisode, options: DatasetImportOptions, note: NoteCallback
) -> Iterator[Episode]:
    """Yield `raw_episode` in the store's alignment, units and rate, split at `MAX_EPISODE_STEPS`.

    Raises:
        FormatError: The arrays are inconsistent, ambiguous or physically implausible.
    """
    with translate_read_errors(raw_episode.location):
        action_type = options.actions or (
            "command" if _is_command_mapped_to_actions(raw_episode) else None
        )
        fields = _select_frame_columns(raw_episode, action_type, options, note)
        row_count = sum(map(len, fields["mask"]))
        is_final = _validate_lengths(raw_episode, fields, row_count) or raw_episode.flags_lead
        values = _read_values(raw_episode, fields, action_type, options)
        outcome = _determine_outcome(raw_episode, values, is_final, options)
        if not is_final:
            note("the file has no frame after an episode's last action, so that step is lost")

        image_rows = np.arange(row_count)
        if options.rate is None:
            downsampling.require_store_rate(raw_episode.columns, raw_episode.location)
        elif options.rate != downsampling.STORE_RATE:
            note(f"rows at {options.rate:g} Hz were downsampled to {downsampling.STORE_RATE:g} Hz")
            keep_last = outcome != Outcome.TIMEOUT
            positions = downsampling.compute_sample_positions(row_count, options.rate, keep_last)
            values = downsampling.downsample_values(values, positions)
            image_rows = downsampling.find_nearest_rows(positions)
        if "pose" in values and "motion" not in values and not raw_episode.is_exported:
            values["motion"] = compute_odometry(values["pose"], values["pose"][0])

        if len(image_rows) > MAX_EPISODE_STEPS + 1:
            note("an episode of over an hour was split into hours, which end as timeouts")
        for span, segment_outcome in split_long_episode(
            len(image_rows), MAX_EPISODE_STEPS, outcome
        ):
            segment = {name: rows[span] for name, rows in values.items()}
            for name in fields.keys() & IMAGE_FIELDS:
                segment[name] = _read_images(
                    name, fields[name], image_rows[span], raw_episode, options
                )
            yield Episode(raw_episode.scene, create_frames(**segment), segment_outcome)


def _read_values(
    raw_episode: RawEpisode,
    fields: dict[str, list[Column]],
    action_type: str | None,
    options: DatasetImportOptions,
) -> units.FieldValues:
    """Return every field but the images, in the store's units and at the file's rate."""
    values = {
        name: _read_numeric_field(parts, getattr(FIELDS, name), raw_episode.location)
        for name, parts in fields.items()
        if name not in IMAGE_FIELDS
    }
    _validate_actions_and_rewards(raw_episode)
    if action_type:
        values["command"] = _read_commands(raw_episode, action_type, len(values["tilt"]), options)
    if "goal" in fields and fields["goal"][0].name == D4RL_GOAL_KEY and not options.goal_format:
        raise FormatError(
            f"{raw_episode.location}: {D4RL_GOAL_KEY} is a position in D4RL, not a distance and "
            f"bearing; {units.GOAL_FORMAT_HINT}"
        )
    values = units.convert_units(values, options, raw_episode.location)
    # Checked here too, since interpolation would hide wrong angle units and smear jumps.
    require_plausible_motion(
        create_frames(**values),
        raw_episode.scene,
        raw_episode.location,
        DATASET_HINTS,
        options.split_at_jumps,
    )
    if not raw_episode.is_exported:
        units.require_unambiguous_units(values, raw_episode.columns, options, raw_episode.location)
    return values


def _determine_outcome(
    raw_episode: RawEpisode,
    values: units.FieldValues,
    is_final: bool,
    options: DatasetImportOptions,
) -> Outcome:
    flags = {
        role: bool(read_flags(raw_episode.columns, role, raw_episode.location)[-1:].any())
        for role in (*END_FLAGS, "success")
        if role in raw_episode.columns
    }
    if options.split_at_jumps and any(find_jumps(create_frames(**values), raw_episode.scene)):
        return Outcome.TIMEOUT  # a placeholder: `split_at_jumps` infers each segment's outcome
    last_frame = {name: rows[-1] for name, rows in values.items()}
    return infer_outcome(flags, last_frame, is_final, options, raw_episode.location)


def _is_command_mapped_to_actions(raw_episode: RawEpisode) -> bool:
    """Return whether `--map command=actions` applies, which aligns commands like actions."""
    command, action = raw_episode.columns.get("command"), raw_episode.columns.get("action")
    return command is not None and action is not None and command.name == action.name


def _select_frame_columns(
    raw_episode: RawEpisode,
    action_type: str | None,
    options: DatasetImportOptions,
    note: NoteCallback,
) -> dict[str, list[Column]]:
    """Return each field's column, followed by its final observation if that is stored apart."""
    names = [name for name in FIELDS._fields if name in raw_episode.columns]
    if action_type and "command" in names:
        names.remove("command")
    if not all(name in raw_episode.next_columns for name in names if name in REQUIRED_FIELDS):
        return {name: [raw_episode.columns[name]] for name in names}
    next_columns = dict(raw_episode.next_columns)
    if "goal" in names and options.goal_format == "world":
        next_columns.setdefault("goal", raw_episode.columns["goal"])  # constant in the world frame
    for name in names:
        if name not in next_columns:
            note(
                f"{raw_episode.columns[name].name} was omitted, since the last frames do not have "
                "it"
            )
    return {
        name: [raw_episode.columns[name], next_columns[name][-1:]]
        for name in names
        if name in next_columns
    }


def _validate_lengths(
    raw_episode: RawEpisode, fields: dict[str, list[Column]], frame_count: int
) -> bool:
    """Reject inconsistent row counts, and return whether a frame follows the last step."""
    if not frame_count:
        raise FormatError(f"{raw_episode.location} has no frames; remove it from the file")
    step_columns = {
        role: raw_episode.columns[role]
        for role in STEP_FIELD_ALIASES
        if role in raw_episode.columns
    }
    sizes = [
        (name, parts[0], sum(map(len, parts)), [frame_count]) for name, parts in fields.items()
    ]
    sizes += [
        (role, column, len(column), [frame_count - 1, frame_count])
        for role, column in step_columns.items()
    ]
    for role, column, size, allowed_sizes in sizes:
        if size not in allowed_sizes:
            raise FormatError(
                f"{raw_episode.location}: {column.name} has {size} rows for {frame_count} frames; "
                f"correct it, or choose another with --map {role}=NAME"
            )
    return all(
        len(step_columns[role]) < frame_count
        for role in ("action", *END_FLAGS)
        if role in step_columns
    )


def _validate_actions_and_rewards(raw_episode: RawEpisode) -> None:
    """Reject non-finite actions and rewards. They are not stored, but indicate corruption."""
    for column in (
        raw_episode.columns[role] for role in ("action", "reward") if role in raw_episode.columns
    ):
        if (rows := column.read_rows()).dtype.kind == "f":
            validate_field(
                rows,
                FieldSpec(rows.shape[1:], "float64", "", ""),
                f"{raw_episode.location}: {column.name}",
            )


def _read_numeric_field(parts: list[Column], field: FieldSpec, location: str) -> np.ndarray:
    blocks = []
    for column, first_index in zip(parts, accumulate(map(len, parts), initial=0), strict=False):
        rows = column.read_rows()
        if not field.shape and rows.shape[1:] == (1,):
            rows = rows[:, 0]
        blocks.append(validate_field(rows, field, f"{location}: {column.name}", first_index))
    return np.concatenate(blocks)


def _read_images(
    name: str,
    parts: list[Column],
    indices: np.ndarray,
    raw_episode: RawEpisode,
    options: DatasetImportOptions,
) -> np.ndarray:
    """Read the field `name` at the increasing `indices` into the concatenation of `parts`."""
    blocks = []
    for part, offset in zip(parts, accumulate(map(len, parts), initial=0), strict=False):
        rows = indices[(indices >= offset) & (indices < offset + len(part))] - offset
        if not len(rows):
            continue
        # HDF5 reads a slice much faster than a list of indices.
        column = part[rows[0] : rows[-1] + 1] if np.ptp(rows) < len(rows) else part[rows]
        location = f"{raw_episode.location}: {part.name}" + (
            f" from frame {indices[0]} on" if indices[0] else ""
        )
        is_mask = name == "mask"
        blocks.append(
            read_masks(column, options.masks, location)
            if is_mask
            else read_rgb_images(column, location)
        )
    return np.concatenate(blocks)


def _read_commands(
    raw_episode: RawEpisode, action_type: str, row_count: int, options: DatasetImportOptions
) -> np.ndarray:
    """Return the command held before each frame, from the actions."""
    actions = _read_numeric_field(
        [raw_episode.columns["action"]], FIELDS.command, raw_episode.location
    )
    actions = actions[1:] if raw_episode.action_leads else actions[: row_count - 1]
    is_relative = action_type != "command"
    if (
        is_relative
        and "first" in raw_episode.columns
        and not read_flags(raw_episode.columns, "first", raw_episode.location)[0]
    ):
        raise FormatError(
            f"{raw_episode.location} starts mid-episode, so its increments add to an unknown "
            "command; record the command as an observation"
        )
    commands = compute_commands(actions, action_type)
    role = RECORDED_COMMAND if _is_command_mapped_to_actions(raw_episode) else "command"
    if role in raw_episode.columns:
        parts = [
            raw_episode.columns[role],
            *([raw_episode.next_columns[role][-1:]] if role in raw_episode.next_columns else []),
        ]
        recorded = _read_numeric_field(parts, FIELDS.command, raw_episode.location)
        return reconcile_commands(
            commands, recorded, action_type, f"{raw_episode.location}: {parts[0].name}"
        )
    if is_relative and options.split_at_jumps:
        raise FormatError(
            f"{raw_episode.location}: after a jump, increments add to an unknown command; correct "
            "the episode flags and omit --split-at-jumps, or name the command with --map "
            "command=NAME"
        )
    return commands
