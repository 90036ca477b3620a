import colorsys

import numpy as np
import onnx
import pytest
from scipy import ndimage

from latentnav.runtime.perception.obstacle_mask import remove_speckles
from latentnav.runtime.perception.segmentation import ColorKey, OnnxSegmenter, convert_rgb_to_hsv

BLUE_HUE_RANGE = (190, 260)
RGB = np.uint8([[[200, 0, 0], [0, 200, 0]], [[0, 0, 200], [0, 0, 100]]]).repeat(4, 0).repeat(6, 1)
BLUE_CHANNEL_GRAPH = "one = Constant<value = int64 {2}>() y = Gather<axis = 1>(x, one)"


def test_convert_rgb_to_hsv_matches_colorsys():
    pixels = np.random.default_rng(0).choice([0, 1, 77, 128, 254, 255], (300, 3)).astype(np.uint8)
    expected = np.array([colorsys.rgb_to_hsv(*pixel / 255) for pixel in pixels]) * (360, 1, 1)
    assert np.stack(convert_rgb_to_hsv(pixels), -1) == pytest.approx(expected, abs=1e-3)


def test_color_key_matches_hsv_ranges_including_hue_wraparound():
    blue, red, crimson, green, pale, dark = np.eye(6, dtype=bool).tolist()
    pixels = np.uint8(
        [[20, 40, 200], [200, 20, 10], [200, 10, 40], [0, 200, 0], [220, 220, 255], [0, 0, 20]]
    )
    assert ColorKey(BLUE_HUE_RANGE).match_pixels(pixels).tolist() == blue
    assert (ColorKey(hue=(340, 20)).match_pixels(pixels) == np.add(red, crimson)).all()
    assert ColorKey(hue=(100, 140)).match_pixels(pixels).tolist() == green
    assert ColorKey(BLUE_HUE_RANGE, saturation=(0, 0.2)).match_pixels(pixels).tolist() == pale
    assert ColorKey(BLUE_HUE_RANGE, value=(0, 0.1)).match_pixels(pixels).tolist() == dark


@pytest.mark.parametrize(
    "overrides", [{"hue": (0, 400)}, {"value": (50, 255)}, {"saturation": (1, 0)}]
)
def test_color_key_rejects_an_invalid_range(overrides):
    with pytest.raises(ValueError, match=next(iter(overrides))):
        ColorKey(**{"hue": BLUE_HUE_RANGE} | overrides)


@pytest.mark.parametrize("radius", [0, 1, 2])
def test_remove_speckles_equals_opening_then_closing(radius):
    mask = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(50, 60)), 2) > 0
    expected = mask
    for is_dilation in (False, True, True, False):
        apply_filter = ndimage.maximum_filter if is_dilation else ndimage.minimum_filter
        expected = apply_filter(expected, 2 * radius + 1, mode="nearest")
    assert (remove_speckles(mask, radius) == expected).all()


def write_onnx_model(directory, signature, body="y = Identity(x)"):
    text = f'<ir_version: 9, opset_import: ["": 18]> segmenter {signature} {{ {body} }}'
    onnx.save(onnx.parser.parse_model(text), directory / "model.onnx")
    return directory / "model.onnx"


@pytest.mark.parametrize(
    ("signature", "body", "options", "expected"),
    [
        ("(float[1,3,2,2] x) => (float[1,3,2,2] y)", "y = Identity(x)", {}, [0, 1, 1, 1]),
        (
            "(uint8[n,2,2,3] x) => (uint8[n,2,2,3] y)",
            "y = Identity(x)",
            {"floor": (0, 2)},
            [0, 1, 0, 0],
        ),
        (
            "(float[1,3,2,2] x) => (int64[1,1,2,2] y)",
            "y = ArgMax<axis = 1>(x)",
            {"floor": (1,)},
            [1, 0, 1, 1],
        ),
        ("(float[1,3,2,2] x) => (float[1,2,2] y)", BLUE_CHANNEL_GRAPH, {}, [0, 0, 1, 0]),
        (
            "(float[1,3,2,2] x) => (float[1,2,2] y)",
            BLUE_CHANNEL_GRAPH,
            {"threshold": 0.3},
            [0, 0, 1, 1],
        ),
    ],
)
def test_onnx_segmenter_accepts_scores_classes_and_probabilities(
    tmp_path, signature, body, options, expected
):
    actual = OnnxSegmenter(write_onnx_model(tmp_path, signature, body), **options)(RGB)
    assert actual.ravel().tolist() == expected


def test_onnx_segmenter_with_dynamic_shape_receives_the_full_image(tmp_path):
    segmenter = OnnxSegmenter(
        write_onnx_model(tmp_path, "(float[1,3,h,w] x) => (float[1,3,h,w] y)")
    )
    assert (segmenter(RGB) == (RGB[..., 0] == 0)).all()


def test_onnx_segmenter_rejects_an_invalid_model(tmp_path):
    with pytest.raises(ValueError, match=r"model\.onnx: .* \(1, 3, H, W\)"):
        OnnxSegmenter(write_onnx_model(tmp_path, "(float[1,7] x) => (float[1,7] y)"))
    model_path = write_onnx_model(
        tmp_path, "(float[1,3,2,2] x) => (float[1,3,2,2] y)", "y = Div(x, x)"
    )
    with pytest.raises(ValueError, match="not finite"):
        OnnxSegmenter(model_path)(RGB)
    model_path.write_text("weights")
    with pytest.raises(ValueError, match="cannot load"):
        OnnxSegmenter(model_path)
