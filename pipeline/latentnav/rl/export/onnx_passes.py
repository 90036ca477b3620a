"""Graph simplification passes and custom operator translations for the ONNX export.

Most tensors in the control step are so small that inference time is proportional to the node count.
The step has code in common with imagination, so its graph contains no-ops such as a transform by
zero motion.

Each rewrite rule takes a node, and returns replacements for its outputs or None if it does not
apply.
"""

import math
from collections.abc import Callable
from typing import Any, cast

import numpy as np
import onnx_ir as ir
import torch
from onnx_ir.passes.common import CommonSubexpressionEliminationPass
from onnxscript import FLOAT, opset18
from onnxscript.optimizer import optimize_ir


def simplify_onnx_graph(model: ir.Model) -> None:
    """Simplify a graph with static shapes in place. Finite results are unchanged."""
    rules = (
        _remove_identity_op,
        _fold_zero_product,
        _remove_redundant_split,
        _merge_concats,
        _merge_reshapes,
        _merge_slices,
    )
    node_count = None
    while node_count != len(model.graph):
        node_count = len(model.graph)
        for node in list(model.graph):
            if any(output.is_graph_output() for output in node.outputs):
                continue
            for rule in rules:
                if values := rule(node):
                    ir.convenience.replace_all_uses_with(node.outputs, values)
                    break
        optimize_ir(model)  # Fold the newly exposed constants, and remove unused nodes.
        CommonSubexpressionEliminationPass()(model)


def _remove_identity_op(node: ir.Node) -> list[ir.Value] | None:
    """Replace x + 0, x - 0, 1 * x and I @ x by x, unless the operation broadcasts x."""
    operand_indices = {"Add": (0, 1), "Sub": (1,), "Mul": (0, 1), "MatMul": (0,)}.get(
        node.op_type, ()
    )
    for index in operand_indices:
        constant, other = (
            _get_constant_array(_get_inputs(node)[index]),
            _get_inputs(node)[1 - index],
        )
        if constant is None or other.shape != node.outputs[0].shape:
            continue
        identity = np.eye(constant.shape[-1]) if node.op_type == "MatMul" else node.op_type == "Mul"
        if (constant == identity).all():
            return [other]
    return None


def _fold_zero_product(node: ir.Node) -> list[ir.Value] | None:
    """Replace 0 * x by a constant."""
    for index in (0, 1) if node.op_type == "Mul" else ():
        if (
            constant := _get_constant_array(_get_inputs(node)[index])
        ) is not None and not constant.any():
            return [_insert_constant(node, np.zeros(_get_shape(node.outputs[0]), constant.dtype))]
    return None


def _remove_redundant_split(node: ir.Node) -> list[ir.Value] | None:
    """Fold a Split of a constant, or remove a Split that inverts the preceding Concat."""
    if node.op_type != "Split":
        return None
    shapes, axis = list(map(_get_shape, node.outputs)), _get_axis(node)
    if (constant := _get_constant_array(_get_inputs(node)[0])) is not None:
        ends = np.cumsum([shape[axis] for shape in shapes[:-1]])
        return [_insert_constant(node, part) for part in np.split(constant, ends, axis)]
    if not (concat := _get_first_producer(node)) or concat.op_type != "Concat":
        return None
    return _get_inputs(concat) if list(map(_get_shape, _get_inputs(concat))) == shapes else None


def _merge_concats(node: ir.Node) -> list[ir.Value] | None:
    """Merge nested Concat nodes along the same axis."""
    if node.op_type != "Concat":
        return None
    parts: list[ir.Value] = []
    for value in _get_inputs(node):
        inner = value.producer()
        if inner and inner.op_type == "Concat" and _get_axis(inner) == _get_axis(node):
            parts += _get_inputs(inner)
        else:
            parts.append(value)
    return (
        [_insert_replacement(node, "Concat", *parts, axis=_get_axis(node))]
        if parts != _get_inputs(node)
        else None
    )


def _merge_reshapes(node: ir.Node) -> list[ir.Value] | None:
    """Merge two consecutive reshaping nodes into one Reshape."""
    if (
        not _is_reshape(node)
        or not (producer := _get_first_producer(node))
        or not _is_reshape(producer)
    ):
        return None
    return [
        _insert_replacement(
            node, "Reshape", _get_inputs(producer)[0], np.array(_get_shape(node.outputs[0]))
        )
    ]


def _merge_slices(node: ir.Node) -> list[ir.Value] | None:
    """Merge two consecutive Slice nodes along different axes."""
    if (
        node.op_type != "Slice"
        or not (producer := _get_first_producer(node))
        or producer.op_type != "Slice"
    ):
        return None
    slice_arguments = [
        [_get_constant_array(value) for value in _get_inputs(item)[1:]] for item in (producer, node)
    ]
    if any(
        len(arguments) < 4 or any(part is None for part in arguments)
        for arguments in slice_arguments
    ):
        return None
    starts, ends, axes, steps = (np.hstack(pair) for pair in zip(*slice_arguments, strict=True))
    if len(set(axes % len(_get_shape(node.outputs[0])))) < len(axes):
        return None
    return [_insert_replacement(node, "Slice", _get_inputs(producer)[0], starts, ends, axes, steps)]


def _is_reshape(node: ir.Node) -> bool:
    """Return whether `node` changes only the shape, and preserves the element order."""
    if node.op_type == "Transpose" and (permutation := node.attributes.get_ints("perm")):
        non_singleton_axes = [
            axis for axis in permutation if _get_shape(_get_inputs(node)[0])[axis] > 1
        ]
        return non_singleton_axes == sorted(non_singleton_axes)
    return node.op_type in ("Reshape", "Squeeze", "Unsqueeze")


def _get_inputs(node: ir.Node) -> list[ir.Value]:
    return [value for value in node.inputs if value is not None]


def _get_axis(node: ir.Node) -> int:
    return node.attributes.get_int("axis", 0) % len(_get_shape(node.outputs[0]))


def _get_first_producer(node: ir.Node) -> ir.Node | None:
    return _get_inputs(node)[0].producer()


def _get_shape(value: ir.Value) -> tuple[int, ...]:
    return cast(ir.Shape, value.shape).numpy()


def _get_constant_array(value: ir.Value) -> np.ndarray | None:
    tensor = ir.convenience.get_const_tensor(value)
    return None if tensor is None else tensor.numpy()


def _insert_constant(next_node: ir.Node, array: np.ndarray) -> ir.Value:
    tensor = ir.tensor(array)
    next_node.prepend(node := ir.node("Constant", [], {"value": tensor}))
    node.outputs[0].shape, node.outputs[0].dtype = ir.Shape(array.shape), tensor.dtype
    return node.outputs[0]


def _insert_replacement(
    old_node: ir.Node, op_type: str, *inputs: ir.Value | np.ndarray, **attributes: int
) -> ir.Value:
    """Insert a node before `old_node`, and return its output, which has the same shape and type."""
    values = [
        item if isinstance(item, ir.Value) else _insert_constant(old_node, item) for item in inputs
    ]
    old_node.prepend(node := ir.node(op_type, values, attributes))
    node.outputs[0].shape, node.outputs[0].type = (
        old_node.outputs[0].shape,
        old_node.outputs[0].type,
    )
    return node.outputs[0]


op: Any = opset18  # Its type annotations omit the Python scalars that it accepts.


def translate_atan2(y: FLOAT, x: FLOAT) -> FLOAT:
    """Translate atan2 as ±π/2 - atan(x / y), which needs no branches and is 0 at (0, 0)."""
    # Unlike a comparison, a division distinguishes +0 from -0, consistently with x / y.
    quarter_turn = op.Clip(op.Div(1e30, y), -math.pi / 2, math.pi / 2)
    # The offset avoids 0 / 0. The exporter would remove an Add of so small a value, but not a Sum.
    return op.Sub(quarter_turn, op.Atan(op.Div(op.Sum(x, 1e-30), y)))


def translate_pow(base: FLOAT, exponent: float) -> FLOAT:
    """Translate a scalar power, using a multiplication for the exponent 2."""
    return op.Mul(base, base) if exponent == 2 else op.Pow(base, float(exponent))


ONNX_TRANSLATIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    torch.ops.aten.atan2.default: translate_atan2,
    torch.ops.aten.pow.Tensor_Scalar: translate_pow,
}
