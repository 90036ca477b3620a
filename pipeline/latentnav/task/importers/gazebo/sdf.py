"""Parse SDF, Gazebo's XML. A pose is a 4×4 matrix, and `context` prefixes error messages."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers.expat import ExpatError, ParserCreate

import numpy as np
from scipy.spatial.transform import Rotation

from latentnav.utils.exceptions import FormatError
from latentnav.utils.io import read_text

MAX_BYTES = 50_000_000
MAX_NUMBER = 1e9
COMMENT_OR_DECLARATION = re.compile(r"<!--.*?(?:-->|\Z)|<\?xml\s[^<>]*>", re.DOTALL)


def read_xml(path: Path) -> Element:
    """Return the root element of an SDF file or a model.config."""
    try:
        return _parse_xml(read_text(path, MAX_BYTES))
    except ExpatError as error:
        raise FormatError(f"{path}: {error}; correct the XML") from None


def read_sdf(path: Path) -> Element:
    """Return the element that contains the models: the <world>, or the <sdf> of a model file."""
    root = read_xml(path)
    if any(element.tag.startswith("xacro:") for element in root.iter()):
        raise FormatError(
            f"{path}: contains xacro macros; expand them with xacro, and import the result"
        )
    if root.tag == "robot":
        raise FormatError(
            f"{path}: URDF is not supported; convert it with 'gz sdf -p', or --skip it"
        )
    worlds = root.findall("world") or [root]
    if root.tag != "sdf" or len(worlds) > 1:
        raise FormatError(f"{path}: not one Gazebo world; it needs one <world> inside <sdf>")
    return worlds[0]


def _parse_xml(text: str) -> Element:
    """Parse XML as Gazebo does, accepting unbound prefixes, `--` in comments and late <?xml>."""
    text = COMMENT_OR_DECLARATION.sub(lambda match: "\n" * match[0].count("\n"), text)
    parser, tree = ParserCreate(), TreeBuilder()
    parser.StartElementHandler, parser.EndElementHandler = tree.start, tree.end
    parser.CharacterDataHandler = tree.data
    parser.Parse(text.rstrip(), True)
    return tree.close()


def get_text(parent: Element, tag: str) -> str:
    """Return the stripped text of a child element, or "" if there is none."""
    return parent.findtext(tag, "").strip()


def parse_bool(text: str | None) -> bool:
    return (text or "").strip().lower() in ("true", "1")


def parse_numbers(
    parent: Element, tag: str, count: int, context: str, default: str = ""
) -> np.ndarray:
    """Return the `count` finite numbers of the child `tag`, or of `default` if that is empty."""
    tokens = (get_text(parent, tag) or default).split()
    try:
        values = np.array(tokens, float)
        if len(values) == count and (abs(values) < MAX_NUMBER).all():
            return values
    except ValueError:
        pass
    expected = "a number" if count == 1 else f"{count} numbers with spaces between"
    label = parent.tag if tag == "." else tag
    raise FormatError(f"{context}: <{label}> is {' '.join(tokens)[:60]!r}; give {expected}")


def get_reference_frame(element: Element) -> str:
    """Return the frame that an element's <pose> names, or "" for the default frame."""
    pose = element.find("pose")
    return "" if pose is None else pose.get("relative_to") or pose.get("frame", "")


def parse_pose(element: Element, context: str) -> np.ndarray:
    """Return an element's pose in its reference frame."""
    matrix = np.eye(4)
    if (pose := element.find("pose")) is None:
        return matrix
    if pose.get("rotation_format") == "quat_xyzw":
        values = parse_numbers(element, "pose", 7, context, "0 0 0 0 0 0 1")
        if np.linalg.norm(values[3:]) == 0:
            raise FormatError(f"{context}: the quaternion is zero; give 0 0 0 1 for no rotation")
        rotation = Rotation.from_quat(values[3:])
    else:
        values = parse_numbers(element, "pose", 6, context, "0 0 0 0 0 0")
        rotation = Rotation.from_euler("xyz", values[3:], degrees=parse_bool(pose.get("degrees")))
    matrix[:3, :3], matrix[:3, 3] = rotation.as_matrix(), values[:3]
    return matrix
