import numpy as np
import onnx
import onnx_ir as ir
import pytest
import torch
from onnx.reference import ReferenceEvaluator

from latentnav.rl.export.onnx_export import ONNX_OPSET
from latentnav.rl.export.onnx_passes import ONNX_TRANSLATIONS, simplify_onnx_graph

CONSTANTS = """
    float[3] zeros = {0, 0, 0}, float[2, 1, 1] deep_zeros = {0, 0}, float[3] ones = {1, 1, 1},
    float[2, 2] eye = {1, 0, 0, 1}, float[2, 2] full = {1, 1, 1, 1}, float[2, 1] both = {0, 1},
    int64[1] i0 = {0}, int64[1] i1 = {1}, int64[1] i9 = {9}, int64[1] last = {-1},
    int64[1] flat = {6}, int64[2] even = {3, 3}, int64[2] uneven = {2, 4}
"""
CONCAT_BODY = "n = Neg(x) j = Concat<axis=1>(x, n)"
CASES = {  # graph body from x of shape (2, 3) to z: expected remaining operators
    "a = Add(zeros, x) b = Mul(a, ones) c = MatMul(eye, b) z = Sub(c, zeros)": "",
    "z = Sub(zeros, x)": "Sub",
    "z = Add(x, deep_zeros)": "Add",
    "z = MatMul(full, x)": "MatMul",
    "z = Mul(x, both)": "Mul",
    "a = Exp(x) b = Mul(a, zeros) c = Cos(b) z = Mul(c, x)": "",
    "a, b = Split<axis=0, num_outputs=2>(both) c = Add(x, a) z = Mul(c, b)": "",
    f"{CONCAT_BODY} a, b = Split<axis=1>(j, even) z = Div(a, b)": "Neg Div",
    f"{CONCAT_BODY} a, z = Split<axis=1>(j, uneven)": "Neg Concat Split",
    f"{CONCAT_BODY} z = Concat<axis=-1>(x, j)": "Neg Concat",
    f"{CONCAT_BODY} z = Concat<axis=0>(j, j)": "Neg Concat Concat",
    "a = Unsqueeze(x, i0) b = Transpose<perm=[1, 0, 2]>(a) z = Reshape(b, flat)": "Reshape",
    "a = Transpose<perm=[1, 0]>(x) z = Reshape(a, flat)": "Transpose Reshape",
    "a = Slice(x, i1, i9, i0, i1) z = Slice(a, i0, last, last, i1)": "Slice",
    "a = Slice(x, i1, i9, i1, i1) z = Slice(a, i1, i9, last, i1)": "Slice Slice",
}


@pytest.mark.parametrize(("body", "expected_ops"), CASES.items())
def test_simplify_onnx_graph_removes_redundant_nodes_and_preserves_output(body, expected_ops):
    header = '<ir_version: 10, opset_import: ["" : 18]> case (float[2, 3] x) => (y)'
    original = onnx.parser.parse_model(f"{header} <{CONSTANTS}> {{ {body} y = Tanh(z) }}")
    original = onnx.shape_inference.infer_shapes(original, strict_mode=True)
    feed = {"x": np.random.default_rng(0).normal(size=(2, 3)).astype(np.float32)}
    expected = ReferenceEvaluator(original).run(None, feed)

    simplify_onnx_graph(model := ir.from_proto(original))
    onnx.checker.check_model(simplified := ir.to_proto(model), full_check=True)
    assert [node.op_type for node in model.graph] == [*expected_ops.split(), "Tanh"]
    np.testing.assert_array_equal(
        ReferenceEvaluator(simplified).run(None, feed), expected, strict=True
    )


class TranslatedOps(torch.nn.Module):
    def forward(self, y, x):
        return torch.atan2(y, x), x.square(), x.abs() ** 0.5


@pytest.mark.slow
def test_translated_atan2_and_pow_match_numpy_including_axes_and_origin():
    magnitudes = [1e-12, 0.3, 1, 50, 1e12]
    values = [0.0, *magnitudes, *np.negative(magnitudes)]
    y, x = (torch.tensor(grid).float() for grid in np.meshgrid([-0.0, *values], values))
    program = torch.onnx.export(
        TranslatedOps().eval(),
        (y, x),
        opset_version=ONNX_OPSET,
        custom_translation_table=ONNX_TRANSLATIONS,
    )
    assert not {"Where", "IsNaN"} & {node.op_type for node in program.model.graph}
    bearings, squares, roots = program(y, x)
    y, x = y.numpy(), x.numpy()
    np.testing.assert_allclose(bearings, np.arctan2(y, x), atol=5e-7)
    np.testing.assert_allclose(squares, x * x, rtol=1e-6)
    np.testing.assert_allclose(roots, np.sqrt(abs(x)), rtol=1e-6)
