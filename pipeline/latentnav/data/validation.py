"""Validation of the shapes, dtypes and values of frames before they are stored."""

import numpy as np

from latentnav.task.types import (
    FIELDS,
    REQUIRED_FIELDS,
    FieldSpec,
    Frames,
    create_frames,
    get_present_fields,
)
from latentnav.utils.exceptions import FormatError

CORRECTION_HINT = "correct it, or omit the episode"


def validate_frames(frames: Frames[np.ndarray], location: str) -> Frames[np.ndarray]:
    """Return one episode's `frames` converted to the stored dtypes.

    Args:
        frames: (N, ...) fields, which must include `REQUIRED_FIELDS`.
        location: The file and episode, for error messages.

    Raises:
        FormatError: A field is missing or invalid, the lengths differ, or there are no frames.
    """
    fields = {name: np.asarray(rows) for name, rows in get_present_fields(frames).items()}
    if missing := [name for name in REQUIRED_FIELDS if name not in fields]:
        raise FormatError(
            f"{location} has no {' or '.join(missing)}; it is required in every episode"
        )
    for name, rows in fields.items():
        fields[name] = validate_field(rows, getattr(FIELDS, name), f"{location}: {name}")
    frame_count = len(fields["command"])
    for name, rows in fields.items():
        if len(rows) != frame_count:
            raise FormatError(
                f"{location}: {name} and command differ in length, with {len(rows)} and "
                f"{frame_count} frames; {CORRECTION_HINT}"
            )
    if not frame_count:
        raise FormatError(f"{location} has no frames; omit it")
    return create_frames(**fields)


def validate_field(
    rows: np.ndarray, field: FieldSpec, location: str, first_frame_index: int = 0
) -> np.ndarray:
    """Return one field's `rows` converted to its stored dtype.

    Args:
        rows: (N, *field.shape) values.
        field: The expected shape and dtype.
        location: The file, episode and field, for error messages.
        first_frame_index: The index of `rows[0]` in its episode, for error messages.

    Raises:
        FormatError: The shape is wrong, or a value is not finite or not representable.
    """
    if not rows.ndim or rows.shape[1:] != field.shape:
        expected_shape = ", ".join(map(str, ("frames", *field.shape)))
        raise FormatError(
            f"{location} has shape {rows.shape}, not ({expected_shape}); {CORRECTION_HINT}"
        )
    if rows.dtype.kind not in "biuf":
        raise FormatError(f"{location} holds {rows.dtype} values, not numbers; {CORRECTION_HINT}")
    if rows.dtype == field.dtype and rows.dtype.kind != "f":
        return rows
    with np.errstate(invalid="ignore", over="ignore"):
        stored = rows.astype(field.dtype, copy=False)
    is_representable = np.isfinite(stored) if stored.dtype.kind == "f" else stored == rows
    if not is_representable.all():
        index = np.unravel_index(is_representable.argmin(), is_representable.shape)
        cause = f", which {field.dtype} cannot hold" if np.isfinite(rows[index]) else ""
        value = "NaN" if np.isnan(rows[index]) else f"{rows[index]:g}"
        raise FormatError(
            f"{location} is {value} in frame {first_frame_index + index[0]}{cause}; "
            f"{CORRECTION_HINT}"
        )
    return stored
