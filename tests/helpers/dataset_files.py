"""Episodes in the dataset formats of other tools, written from each format's specification."""

import h5py
import numpy as np

from latentnav.task.types import Episode, Outcome, create_frames

OBSERVATION_FIELDS = ("mask", "command", "goal", "tilt")


def make_foreign_episode(steps, seed=0, outcome=Outcome.TIMEOUT):
    """Return a logged episode that starts at rest and whose last frame implies `outcome`."""
    rng, frame_count = np.random.default_rng(seed), steps + 1
    mask = np.zeros((frame_count, 64, 64), np.uint8)
    for frame, (top, left) in zip(mask, rng.integers(50, size=(frame_count, 2)), strict=True):
        frame[top : top + 13, left : left + 9] = 1
    command = np.cumsum([[0, 0, 0], *rng.integers(-4, 5, (steps, 3)) / 256], 0, np.float32)
    goal, tilt = rng.uniform(1, 3, (frame_count, 2)), rng.uniform(-0.1, 0.1, (frame_count, 2))
    if outcome == Outcome.SUCCESS:
        goal[-1, 0] = 0.39
    if outcome == Outcome.FALL:
        tilt[-1] = 0.2, -1
    goal, tilt = goal.astype(np.float32), tilt.astype(np.float32)
    return Episode(None, create_frames(mask=mask, command=command, goal=goal, tilt=tilt), outcome)


def make_arc_episode(step_count, rate=4, speed=0.4, turn_rate=0.2, goal=(9, 4), initial_yaw=0.0):
    """Return a circular arc in closed form, sampled at `rate` Hz. Mask pixel 0, k marks row k."""
    rows = np.arange(step_count + 1)
    times = rows / rate
    heading = np.exp(1j * (initial_yaw + turn_rate * times))
    position = speed / turn_rate * (heading - heading[0]) / 1j
    offset = (complex(*goal) - position) / heading
    mask = np.zeros((len(rows), 64 * 64), np.uint8)
    mask[rows, rows] = 1
    fields = {
        "command": np.tile([0.6, 0, 0.25], (len(rows), 1)),
        "goal": np.c_[abs(offset), np.angle(offset)],
        "tilt": np.c_[0.01 * times, 0.08 - 0.01 * times],
        "pose": np.c_[position.real, position.imag, np.angle(heading)],
    }
    fields = {name: values.astype(np.float32) for name, values in fields.items()}
    return Episode(None, create_frames(mask=mask.reshape(-1, 64, 64), **fields), Outcome.TIMEOUT)


def get_observation_arrays(episode, prefix="", rows=slice(None)):
    return {prefix + name: getattr(episode.frames, name)[rows] for name in OBSERVATION_FIELDS}


def compute_done_flags(episode):
    """Return the `terminated` and `truncated` flags of each step."""
    is_last = np.arange(episode.steps) == episode.steps - 1
    return is_last & (episode.outcome != "timeout"), is_last & (episode.outcome == "timeout")


def make_minari_arrays(episodes):
    return {
        f"episode_{index}/{name}": rows
        for index, episode in enumerate(episodes)
        for name, rows in {
            **get_observation_arrays(episode, "observations/"),
            "actions": episode.frames.command[1:],
            "rewards": np.zeros(episode.steps),
            **dict(zip(("terminations", "truncations"), compute_done_flags(episode), strict=True)),
        }.items()
    }


def make_flat_d4rl_arrays(episodes):
    return concatenate_arrays(
        {
            **get_observation_arrays(episode, "observations/", slice(-1)),
            **get_observation_arrays(episode, "next_observations/", slice(1, None)),
            "actions": episode.frames.command[1:],
            **dict(zip(("terminals", "timeouts"), compute_done_flags(episode), strict=True)),
        }
        for episode in episodes
    )


def make_robomimic_arrays(episodes):
    return {"mask/train": np.array([b"demo_0"])} | {
        f"data/demo_{index}/{name}": rows
        for index, episode in enumerate(episodes)
        for name, rows in {
            **get_observation_arrays(episode, "obs/", slice(-1)),
            **get_observation_arrays(episode, "next_obs/", slice(1, None)),
            "actions": episode.frames.command[1:],
            "dones": np.add(*compute_done_flags(episode), dtype=int),
        }.items()
    }


def make_dreamer_arrays(episode):
    rows = np.arange(episode.steps + 1)
    return {
        **get_observation_arrays(episode),
        "action": episode.frames.command,
        "is_first": rows == 0,
        "is_last": rows == episode.steps,
        "is_terminal": np.append(False, compute_done_flags(episode)[0]),
    }


def concatenate_arrays(tables):
    tables = list(tables)
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def omit_arrays(arrays, *parts):
    return {name: rows for name, rows in arrays.items() if not any(p in name for p in parts)}


def save_arrays(path, arrays):
    if path.suffix == ".npz":
        np.savez_compressed(path, **arrays)
        return path
    with h5py.File(path, "w") as file:
        for name, rows in arrays.items():
            file[name] = rows
    return path
