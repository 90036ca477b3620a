import math
import pickle
import re
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers.builders import CAMERA
from latentnav.runtime.front_end import parse_training_camera
from latentnav.runtime.perception.camera_model import CameraExtrinsics, CameraIntrinsics
from latentnav.runtime.perception.depth import HeightThreshold
from latentnav.runtime.perception.image_encodings import decode_image_bytes
from latentnav.runtime.perception.pinhole import Camera
from latentnav.runtime.perception.preprocessor import (
    BlindCameraError,
    CameraConfig,
    ImagePreprocessor,
    ViewCoverageError,
)
from latentnav.runtime.perception.reprojection import (
    CENTER_SAMPLES,
    Reprojection,
    compute_sample_rays,
)
from latentnav.runtime.perception.segmentation import ColorKey, PrecomputedMask

BLUE_HUE_RANGE = (190, 260)
MASK = np.zeros((64, 64), np.uint8)
MASK[8:40, 4:20] = MASK[48:, 36:60] = 1
UPSCALED_MASK = MASK.repeat(2, 0).repeat(3, 1)
RGB = np.where(UPSCALED_MASK[..., None], np.uint8([20, 40, 200]), np.uint8([200, 60, 20]))
RGBA = np.dstack([RGB, 255 - UPSCALED_MASK])
CAMERA_CONFIG = CameraConfig(
    CameraIntrinsics.from_fov(CAMERA.fov, 192, 128),
    CameraExtrinsics.from_camera(CAMERA),
    ColorKey(BLUE_HUE_RANGE),
)


def create_preprocessor(**overrides):
    return ImagePreprocessor(replace(CAMERA_CONFIG, **overrides), CAMERA)


def make_message_fields(pixels, encoding, padding=0):
    height, width = pixels.shape[:2]
    rows = np.frombuffer(pixels.tobytes(), np.uint8).reshape(height, -1)
    rows = np.pad(rows, [(0, 0), (0, padding)], constant_values=255)
    return rows.tobytes(), encoding, width, height, rows.shape[1]


@pytest.mark.parametrize("padding", [0, 5])
@pytest.mark.parametrize(
    ("pixels", "encoding"),
    [
        (RGB, "rgb8"),
        (cv2.cvtColor(RGB, cv2.COLOR_RGB2BGR), "bgr8"),
        (RGBA, "rgba8"),
        (cv2.cvtColor(RGBA, cv2.COLOR_RGBA2BGRA), "bgra8"),
    ],
)
def test_mask_is_the_same_for_every_encoding(pixels, encoding, padding):
    assert (
        create_preprocessor().mask_of_bytes(*make_message_fields(pixels, encoding, padding)) == MASK
    ).all()


@pytest.mark.parametrize("image", [RGB, RGBA, np.asfortranarray(RGB)])
def test_mask_is_the_same_for_rgb_rgba_and_fortran_order_arrays(image):
    assert (create_preprocessor().mask(image) == MASK).all()


@given(
    st.sampled_from(["<u2", ">u2", "<f4", ">f4"]), st.integers(0, 7), st.sampled_from([bytes, list])
)
def test_depth_is_decoded_in_either_byte_order_with_any_padding(dtype, padding, container):
    depth = np.arange(0, 12000, 1000).reshape(3, 4).astype(dtype)
    data, *layout = make_message_fields(depth, "16UC1" if "u" in dtype else "32FC1", padding)
    assert (decode_image_bytes(container(data), *layout, dtype[0] == ">") == depth).all()


def test_grayscale_image_requires_a_brightness_key():
    gray = (
        np.random.default_rng(0).integers(0, 60, UPSCALED_MASK.shape) + 190 * UPSCALED_MASK
    ).astype(np.uint8)
    with pytest.raises(ValueError, match="the image is gray"):
        create_preprocessor().mask(gray)
    bright = create_preprocessor(obstacles=ColorKey((0, 360), (0, 1), (0.5, 1)))
    assert (bright.mask(gray) == MASK).all()
    assert (bright.mask(np.dstack([gray] * 3)) == MASK).all()


WHITE_MASK_AS_RGB = np.dstack([255 * UPSCALED_MASK] * 3)


@pytest.mark.parametrize(
    "image", [UPSCALED_MASK, 255 * UPSCALED_MASK, UPSCALED_MASK > 0, WHITE_MASK_AS_RGB]
)
def test_precomputed_mask_is_read_in_any_encoding(image):
    assert (create_preprocessor(obstacles=PrecomputedMask()).mask(image) == MASK).all()


@pytest.mark.parametrize(
    "image", [60 + 70 * UPSCALED_MASK, (np.arange(192) + UPSCALED_MASK).astype(np.uint8)]
)
def test_precomputed_mask_rejects_a_photograph(image):
    with pytest.raises(ValueError, match="distinct values"):
        create_preprocessor(obstacles=PrecomputedMask()).mask(image)


@pytest.mark.parametrize("image", [255 * UPSCALED_MASK, WHITE_MASK_AS_RGB])
def test_color_key_rejects_a_mask_and_names_the_method(image):
    with pytest.raises(ValueError, match="method to mask"):
        create_preprocessor().mask(image)


@pytest.mark.parametrize("obstacles", [ColorKey(BLUE_HUE_RANGE), lambda rgb: rgb[..., 2] > 100])
@given(st.tuples(*[st.integers(0, 255)] * 3), st.floats(0, 20), st.floats(0, 0.5))
def test_covered_lens_is_blind_at_any_color_noise_and_vignetting(obstacles, color, noise, falloff):
    rows, columns = np.meshgrid(np.linspace(-1, 1, 128), np.linspace(-1, 1, 192), indexing="ij")
    gain = 1 - falloff * (rows**2 + columns**2)[..., None] / 2
    image = np.random.default_rng(0).normal(gain * color, noise).clip(0, 255).astype(np.uint8)
    with pytest.raises(BlindCameraError):
        create_preprocessor(obstacles=obstacles).mask(image)


@pytest.mark.parametrize("brightness", [120, 255])
def test_covered_fisheye_with_black_corners_and_a_hot_pixel_is_blind(brightness):
    rows, columns = np.mgrid[:128, :192]
    image = np.where(np.hypot(rows - 64, columns - 96) < 64, brightness, 0).astype(np.uint8)
    image[64, 96] = 255 - brightness
    with pytest.raises(BlindCameraError):
        create_preprocessor(obstacles=lambda rgb: rgb[..., 0] < 0).mask(image)


def test_noisy_image_of_a_scene_is_not_blind():
    noisy = np.random.default_rng(0).normal(RGB, 15).clip(0, 255).astype(np.uint8)
    assert np.mean(create_preprocessor().mask(noisy) == MASK) > 0.97


def test_pickled_mask_keeps_its_attributes():
    mask = create_preprocessor(
        lens=CameraIntrinsics.from_fov(1.2, 192, 128), partial_view=True
    ).mask(RGB)
    copy = pickle.loads(pickle.dumps(mask))
    assert (copy == mask).all()
    assert (copy.unobserved == mask.unobserved).all()
    assert copy.image_checksum == mask.image_checksum


def test_dark_room_with_one_lamp_is_blind():
    image = RGB // 12
    image[10:16, 90:96] = 255
    with pytest.raises(BlindCameraError, match="darker"):
        create_preprocessor().mask(image)


def test_image_checksum_follows_the_image_and_not_the_tilt():
    offset = create_preprocessor(
        mounting=CameraExtrinsics((0.1, 0, 1.1), CAMERA.pitch), partial_view=True
    )
    first, tilted, other = offset.mask(RGB), offset.mask(RGB, (0, 0.1)), offset.mask(RGB ^ 1)
    assert (first != tilted).any()
    assert first.image_checksum == tilted.image_checksum != other.image_checksum
    assert first.copy().image_checksum == first.image_checksum
    assert (
        create_preprocessor(obstacles=PrecomputedMask()).mask(0 * UPSCALED_MASK).image_checksum
        is None
    )


def test_pixels_outside_a_partial_view_are_unobserved():
    narrow = create_preprocessor(lens=CameraIntrinsics.from_fov(1.2, 192, 128), partial_view=True)
    unobserved = narrow.mask(RGB).unobserved
    assert unobserved[0].all()
    assert unobserved.mean() == pytest.approx(1 - (math.tan(0.6) / math.tan(0.96)) ** 2, abs=0.02)


@pytest.mark.parametrize("tilt", [(0.05, -0.05), (-0.3, 0.2)])
def test_tilted_reprojection_matches_the_exact_projection(tilt):
    lens = CameraIntrinsics((640, 480), (130, 130), (319.5, 239.5), distortion=(-0.01, 0.001))
    mounting = CameraExtrinsics((0.1, 0.05, 0.7), 0.5, 0.02, -0.03)
    reprojection = create_preprocessor(lens=lens, mounting=mounting).compute_reprojection(tilt)
    exact = Reprojection.from_rays(compute_sample_rays(mounting, CAMERA, 64, tilt), lens)
    errors = np.maximum(
        abs(reprojection.rows - exact.rows), abs(reprojection.columns - exact.columns)
    )
    assert errors.max() <= 2  # one mask pixel spans about 6 image pixels
    assert errors[CENTER_SAMPLES].mean() < 0.001  # rounding error only


@pytest.mark.parametrize(
    "entry",
    [
        None,
        {"position": [0, 0, 1], "pitch": 0.4},
        {"position": [0, 0, 0], "pitch": 0.4, "fov": 1.9},
        {"position": [0, 0, 1], "pitch": "0.4", "fov": 1.9},
        {"position": [0, 0, 1], "pitch": 0.4, "fov": 19},
    ],
)
def test_parse_training_camera_rejects_an_invalid_entry(entry):
    with pytest.raises(ValueError, match="copy the bundle again"):
        parse_training_camera({"camera": entry})


def test_mask_is_the_same_for_an_upside_down_camera():
    inverted = create_preprocessor(mounting=replace(CAMERA_CONFIG.mounting, roll=math.pi))
    assert (inverted.mask(RGB[::-1, ::-1]) == MASK).all()


@pytest.mark.parametrize("stride", [1, 2])
def test_segmenter_receives_rgb_and_may_return_another_resolution(stride):
    def segmenter(rgb):
        return rgb[::stride, :: 2 * stride - 1, 2] > 100

    bgr = make_message_fields(RGB[..., ::-1], "bgr8", 3)
    assert (create_preprocessor(obstacles=segmenter).mask_of_bytes(*bgr) == MASK).all()


@pytest.mark.parametrize(
    ("obstacles", "image", "tilt", "cause"),
    [
        (ColorKey(BLUE_HUE_RANGE), RGB[1:], (0, 0), "192×127.*192×128"),
        (ColorKey(BLUE_HUE_RANGE), RGB / 255, (0, 0), "needs uint8"),
        (ColorKey(BLUE_HUE_RANGE), RGB > 99, (0, 0), "needs uint8"),
        (ColorKey(BLUE_HUE_RANGE), None, (0, 0), "needs uint8"),
        (ColorKey(BLUE_HUE_RANGE), UPSCALED_MASK.astype(np.uint16), (0, 0), "needs uint8"),
        (ColorKey(BLUE_HUE_RANGE), RGB, (0, np.nan), "tilt"),
        (ColorKey(BLUE_HUE_RANGE), RGB, (0, 25), "radians"),
        (HeightThreshold(), RGB, (0, 0), "needs depth"),
        (HeightThreshold(), np.zeros(UPSCALED_MASK.shape, np.uint16), (0, 0), "almost no readings"),
        (HeightThreshold(), np.full(UPSCALED_MASK.shape, np.nan), (0, 0), "almost no readings"),
        (lambda rgb: rgb[..., 0] / 255, RGB, (0, 0), "scores > 0.5"),
        (lambda rgb: None, RGB, (0, 0), "the segmenter gave"),
    ],
)
def test_mask_rejects_invalid_input(obstacles, image, tilt, cause):
    with pytest.raises(ValueError, match=cause):
        create_preprocessor(obstacles=obstacles).mask(image, tilt)


@given(st.floats(150, 700), st.floats(0.4, 1.6), st.floats(-0.1, 0.8), st.floats(-0.1, 0.1))
def test_camera_suggested_by_the_coverage_error_has_full_coverage(
    focal_length, height, pitch, roll_and_yaw
):
    mounting = CameraExtrinsics((0.1, 0.0, height), round(pitch, 3), roll_and_yaw, roll_and_yaw)
    camera_config = CameraConfig(
        CameraIntrinsics((640, 480), (focal_length + 50, focal_length + 50), (310, 250)),
        mounting,
        HeightThreshold(),
    )
    with pytest.raises(ViewCoverageError) as error:
        ImagePreprocessor(camera_config, CAMERA, size=8)
    suggested = dict(re.findall(r"camera\.(\w+) to (\[.*\]|[-\d.]+)", str(error.value)))
    assert suggested["position"] == str(list(mounting.position))
    suggested_camera = Camera(mounting.position, float(suggested["pitch"]), float(suggested["fov"]))
    assert ImagePreprocessor(camera_config, suggested_camera, size=8).coverage == 1


def test_backward_facing_camera_is_rejected_even_with_partial_view():
    with pytest.raises(ViewCoverageError, match="faces forward"):
        create_preprocessor(
            mounting=replace(CAMERA_CONFIG.mounting, pitch=0, yaw=math.pi), partial_view=True
        )
