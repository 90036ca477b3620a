"""Builders of small scenes and episodes."""

import numpy as np

from latentnav.runtime.perception.pinhole import Camera
from latentnav.task.scenes.schema import Box, Cylinder, Scene
from latentnav.task.types import (
    FIELDS,
    REQUIRED_FIELDS,
    Episode,
    Frames,
    Outcome,
    create_frames,
    get_present_fields,
)

CAMERA = Camera(position=(0.08, -0.03, 1.23), pitch=0.436, fov=1.92)


def make_scene(**overrides):
    """Return a scene without obstacles whose goal is 3 m straight ahead."""
    defaults = {
        "id": "test",
        "start": (0, 0, 0),
        "goal": (3, 0),
        "goal_radius": 0.4,
        "time_limit": 60,
        "obstacles": (),
    }
    return Scene(**defaults | overrides)


def make_box(x, y, size=(1, 1, 1), **fields):
    return Box(position=(x, y), size=size, **fields)


def make_cylinder(x, y, radius=0.3, height=1.5, **fields):
    return Cylinder(position=(x, y), radius=radius, height=height, **fields)


def make_episode(steps, seed=0, outcome=Outcome.TIMEOUT, **fields):
    """Return an episode of valid shapes and dtypes, with random values except for `fields`."""
    rng = np.random.default_rng(seed)

    def sample_noise(field):
        values = rng.random((steps + 1, *field.shape), np.float32)
        return (values if "float" in field.dtype else values < 0.1).astype(field.dtype)

    frames = Frames(
        **{
            name: sample_noise(field)
            for name, field in get_present_fields(FIELDS._replace(rgb=None)).items()
        }
    )
    overridden_fields = {
        name: np.array(rows, getattr(FIELDS, name).dtype) for name, rows in fields.items()
    }
    return Episode(make_scene(id=f"test-{seed}"), frames._replace(**overridden_fields), outcome)


def make_logged_episode(steps, seed=0, extra_fields=()):
    """Return an episode as a robot logs it: no scene, and only the labels in `extra_fields`."""
    frames = make_episode(steps, seed).frames
    logged_fields = {name: getattr(frames, name) for name in (*REQUIRED_FIELDS, *extra_fields)}
    return Episode(None, create_frames(**logged_fields), Outcome.TIMEOUT)
