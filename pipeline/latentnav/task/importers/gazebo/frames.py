"""Resolve SDF's pose graph: `relative_to`, <frame>, `placement_frame` and saved states."""

from collections.abc import Iterator
from functools import cache
from xml.etree.ElementTree import Element

import numpy as np

from latentnav.task.importers.gazebo.model_tree import Model
from latentnav.task.importers.gazebo.sdf import get_reference_frame, get_text, parse_pose
from latentnav.utils.exceptions import FormatError

MAX_CHAIN_LENGTH = 200  # of frames that are relative to one another
STATE_TAGS = ("model", "link", "model_state", "link_state")  # SDF 1.12 added the suffix


class FrameGraph:
    """Computes 4×4 poses of the frames in a model tree."""

    def __init__(self) -> None:
        self._frame_poses: dict[tuple[Model, str], np.ndarray | None] = {}
        self._index_members = cache(_index_members)

    def compute_model_pose(self, parent: Model, child: Model, depth: int = 0) -> np.ndarray:
        """Return the pose of `child` in the frame of `parent`."""
        element, placement_frame = child.element, child.element.get("placement_frame", "")
        if child.include is not None and child.include.find("pose") is not None:
            element = child.include  # its pose replaces the model's own
            placement_frame = get_text(element, "placement_frame") or placement_frame
        pose = parse_pose(element, repr(parent.qualify_name(child.name)))
        if reference_frame := get_reference_frame(element):
            pose = self.compute_frame_pose(parent, reference_frame, depth + 1) @ pose
        if placement_frame:
            pose = pose @ np.linalg.inv(self.compute_frame_pose(child, placement_frame, depth + 1))
        return pose

    def compute_member_pose(self, model: Model, member: Element, depth: int = 0) -> np.ndarray:
        """Return the pose of a <link>, <joint> or <frame> in the frame of `model`."""
        default_frame = member.get("attached_to") or get_text(member, "child")
        reference_frame = get_reference_frame(member) or default_frame
        pose = parse_pose(member, repr(model.qualify_name(member.get("name", member.tag))))
        return self.compute_frame_pose(model, reference_frame, depth + 1) @ pose

    def compute_frame_pose(self, model: Model, frame_name: str, depth: int = 0) -> np.ndarray:
        """Return the pose in `model` of a frame in its scope, such as door::hinge."""
        if (pose := self._find_frame_pose(model, frame_name, depth)) is None:
            raise FormatError(
                f"a pose refers to the frame {model.qualify_name(frame_name)!r}, which is "
                "undefined or skipped; correct the name, or --skip the model that refers to it"
            )
        return pose

    def _find_frame_pose(self, model: Model, frame_name: str, depth: int) -> np.ndarray | None:
        if depth > MAX_CHAIN_LENGTH:
            raise FormatError(
                f"the frame {model.qualify_name(frame_name)!r} is in a cycle, or a chain of over "
                f"{MAX_CHAIN_LENGTH} frames; correct relative_to and attached_to"
            )
        if frame_name in ("", "__model__") or (frame_name == "world" and not model.scope):
            return np.eye(4)
        if (model, frame_name) not in self._frame_poses:
            self._frame_poses[model, frame_name] = self._search_scope(model, frame_name, depth + 1)
        return self._frame_poses[model, frame_name]

    def _search_scope(self, model: Model, frame_name: str, depth: int) -> np.ndarray | None:
        if (member := self._index_members(model.element).get(frame_name)) is not None:
            return self.compute_member_pose(model, member, depth)
        first_name, _, nested_name = frame_name.partition("::")
        for child in model.children:
            if child.is_merged or child.name == first_name:
                name_in_child = frame_name if child.is_merged else nested_name
                if (pose := self._find_frame_pose(child, name_in_child, depth)) is not None:
                    return self.compute_model_pose(model, child, depth) @ pose
        return None


def _index_members(model: Element) -> dict[str, Element]:
    """Return a model's joints, frames and links by name.

    Before SDF 1.7 a joint could have the name of a link, which then takes precedence.
    """
    members = (member for tag in ("joint", "frame", "link") for member in model.findall(tag))
    return {member.get("name", ""): member for member in members}


def iterate_states(state: Element, scoped_name: str = "") -> Iterator[tuple[str, Element]]:
    """Yield the scoped name and element of every model state and link state inside `state`."""
    stack = [(scoped_name, state)]
    while stack:
        parent_name, parent = stack.pop()
        for child in parent:
            if child.tag in STATE_TAGS:
                name = f"{parent_name}::{child.get('name')}".removeprefix("::")
                stack.append((name, child))
                yield name, child


def parse_state_pose(state: Element | None, scoped_name: str) -> np.ndarray | None:
    """Return the world pose that a model state or link state contains, if any."""
    if state is None or state.find("pose") is None:
        return None
    if (frame_name := get_reference_frame(state)) not in ("", "world"):
        raise FormatError(
            f"{scoped_name!r}: its saved state is relative to {frame_name!r}; "
            "give that pose in the world frame"
        )
    return parse_pose(state, repr(scoped_name))
