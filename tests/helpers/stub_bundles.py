"""Bundles with small handwritten ONNX graphs, for tests of the runtime."""

import json

import onnx
import onnx.parser

from helpers.bundles import COMMITTED_BUNDLE
from latentnav.runtime.manifest import add_checksum
from latentnav.utils.io import hash_file, write_json

LIMITS = {"speed": 0.65, "increment": 0.025}

# Each body computes `next_command`.
MAX_FORWARD_GRAPH = "next_command = Constant<value = float[1, 3] {9, 0, 0}>()"
NAN_OUTPUT_GRAPH = "next_command = Div(command, command)"
WRONG_SHAPE_GRAPH = "next_command = Identity(goal)"
# The output is (bearing, roll, pitch) times the distance, so a test can produce any command.
PASSTHROUGH_GRAPH = """
    distance, bearing = Split<axis = 1, num_outputs = 2>(goal)
    direction = Concat<axis = 1>(bearing, tilt)
    next_command = Mul(direction, distance)
"""


def write_stub_bundle(directory, body=MAX_FORWARD_GRAPH, **entries):
    """Write a bundle whose graph computes `body` and counts its calls in the state `steps`."""
    model = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["": 18]>
        policy (float[1, 64, 64] mask, float[1, 2] goal, float[1, 2] tilt, float[1, 3] command,
                float[1] steps) => (float[1, N] next_command, float[1] next_steps) {{
            one = Constant<value = float[1] {{1}}>()
            next_steps = Add(steps, one)
            {body}
        }}""")
    onnx.save(model, directory / "policy.onnx")
    manifest = json.loads((COMMITTED_BUNDLE / "manifest.json").read_bytes())
    manifest |= {
        "checksums": {"policy.onnx": hash_file(directory / "policy.onnx")},
        "limits": LIMITS,
    }
    write_json(directory / "manifest.json", add_checksum(manifest | entries))
    return directory
