import io
import json
import math
import struct

import numpy as np
import pytest
from benchmarks.recorder import Message, build_message, make_header, make_image_fields
from PIL import Image
from scipy.ndimage import morphological_gradient

from helpers.builders import CAMERA
from helpers.rosbags import (
    BLUE_COLOR_KEY,
    COMPRESSED,
    IMAGE,
    build_tf_static,
    import_bag,
    make_command_messages,
    make_imu_messages,
    set_frame,
)
from latentnav.data.formats.rosbag.images import decode_image
from latentnav.runtime.perception.segmentation import ColorKey
from latentnav.utils.exceptions import FormatError

MASK = np.zeros((64, 64), np.uint8)
MASK[8:40, 4:20] = MASK[48:, 36:60] = 1
LARGE_MASK = MASK.repeat(2, 0).repeat(2, 1)
RGB = np.where(LARGE_MASK[..., None], np.uint8([20, 40, 200]), np.uint8([200, 60, 20]))
RGBA = np.dstack([RGB, 255 - LARGE_MASK])
FOCAL_LENGTH = CAMERA.compute_focal_length(128)


def make_raw_messages(pixels, encoding, padding=0, time=0):
    return [
        Message(time, "/camera/image", IMAGE, make_image_fields(time, pixels, encoding, padding))
    ]


def make_depth_messages(meters):
    (message,) = make_raw_messages(meters.astype("<f4").view(np.uint8), "32FC1")
    return [message._replace(fields=message.fields | {"width": meters.shape[1]})]


def make_compressed_messages(pixels, codec, byte_count=None, image_format=None, prefix=b""):
    Image.fromarray(pixels).save(file := io.BytesIO(), codec)
    data = np.frombuffer(prefix + file.getvalue()[:byte_count], np.uint8)
    image_format = image_format or f"rgb8; {codec} compressed bgr8"
    fields = {"header": make_header(0), "format": image_format, "data": data}
    return [Message(0, "/camera/image/compressed", COMPRESSED, fields)]


def make_camera_info_messages(
    width, height, focal_length, center, topic="/camera/camera_info", **overrides
):
    matrix = [focal_length, 0, center[0], 0, focal_length, center[1], 0, 0, 1]
    fields = {"width": width, "height": height, "k": matrix, "distortion_model": "plumb_bob"}
    return [Message(0, topic, "sensor_msgs/msg/CameraInfo", fields | overrides)]


def build_bayer_mosaic(rgb):
    rows, columns = np.indices(rgb.shape[:2])
    return rgb[rows, columns, rows % 2 + columns % 2]


def build_yuyv(rgb):
    luma, blue, red = np.moveaxis(np.asarray(Image.fromarray(rgb).convert("YCbCr")), -1, 0)
    return np.dstack([luma, np.where(np.arange(rgb.shape[1]) % 2, red, blue)])


NO_CAMERA_INFO = {"camera_info": "none"}
CAMERA_INFO = make_camera_info_messages(128, 128, FOCAL_LENGTH, (63.5, 63.5))


def import_first_mask(path, messages, **options):
    options.setdefault("colour_key", BLUE_COLOR_KEY)
    (episode,), notes = import_bag(
        path, messages + make_imu_messages(0, 0.3) + make_command_messages(), **options
    )
    return episode.frames.mask[0], notes


@pytest.mark.parametrize(
    "messages",
    [
        make_raw_messages(MASK, "mono8"),
        make_raw_messages(255 * LARGE_MASK, "8UC1", padding=3),
        make_raw_messages(RGB, "rgb8"),
        make_raw_messages(RGB[..., ::-1], "bgr8", padding=5),
        make_raw_messages(RGBA, "rgba8"),
        make_raw_messages(RGBA[..., [2, 1, 0, 3]], "bgra8"),
        make_compressed_messages(RGBA, "png"),
        make_compressed_messages(255 * MASK, "jpeg"),
        make_compressed_messages(MASK > 0, "png"),
        make_raw_messages(RGB[..., ::-1], "8UC3"),
        make_raw_messages(build_yuyv(RGB), "yuv422_yuy2"),
        make_compressed_messages(RGB[..., ::-1], "png", image_format="rgb8; png compressed rgb8"),
    ],
)
def test_every_encoding_decodes_to_same_mask(bag, messages):
    assert (import_first_mask(bag, messages, names=NO_CAMERA_INFO)[0] == MASK).all()


@pytest.mark.parametrize(
    "messages",
    [
        make_compressed_messages(RGB, "jpeg"),
        make_raw_messages(build_bayer_mosaic(RGB), "bayer_rggb8"),
        make_compressed_messages(
            build_bayer_mosaic(RGB), "png", image_format="bayer_rggb8; png compressed "
        ),
    ],
)
def test_lossy_color_encodings_differ_only_at_edges(bag, messages):
    is_edge = morphological_gradient(MASK, size=3) > 0
    is_different = import_first_mask(bag, messages + CAMERA_INFO)[0] != MASK
    assert not is_different[~is_edge].any()
    assert is_different.mean() < (0.01 if "jpeg" in messages[0].fields.get("format", "") else 0.02)


def test_color_images_require_hue_or_camera_file(bag):
    with pytest.raises(FormatError, match=r"/camera/image .*--hue .* --camera FILE"):
        import_first_mask(bag, make_raw_messages(RGB, "rgb8") + CAMERA_INFO, colour_key=None)


def test_hue_that_matches_no_pixel_is_reported(bag):
    _, notes = import_first_mask(
        bag, make_raw_messages(RGB, "rgb8") + CAMERA_INFO, colour_key=ColorKey((100, 140))
    )
    assert "no mask shows an obstacle; check --hue" in notes


def test_three_channel_mask_is_accepted_when_mapped(bag):
    messages = make_raw_messages(255 * np.dstack([MASK] * 3), "rgb8")
    with pytest.raises(FormatError, match=r"gray.*--map mask=TOPIC"):
        import_first_mask(bag, messages, names=NO_CAMERA_INFO)
    assert (import_bag(bag, names={"mask": "camera/image"})[0][0].frames.mask == MASK).all()


@pytest.mark.parametrize("obstacle_value", [1, 255, 65535])
def test_declared_16_bit_png_is_read_as_mask(bag, obstacle_value):
    messages = make_compressed_messages(MASK * np.uint16(obstacle_value), "png", image_format="png")
    assert (import_first_mask(bag, messages, names={"mask": messages[0].topic})[0] == MASK).all()


def test_overlay_with_mask_in_its_topic_name_is_rejected(bag):
    gradient = np.tile(np.arange(0, 256, 4, dtype=np.uint8), (64, 1))
    message = make_compressed_messages(gradient, "jpeg")[0]._replace(
        topic="/mask_overlay/compressed"
    )
    with pytest.raises(FormatError, match="photograph"):
        import_first_mask(bag, [message])


PADDED_RGB = np.pad(RGB, [(10, 20), (40, 2), (0, 0)])
REGION = {"x_offset": 100, "y_offset": 60, "width": 340, "height": 316}


@pytest.mark.parametrize(
    ("name", "calibration"),
    [
        (
            "run.bag",
            make_camera_info_messages(170, 158, FOCAL_LENGTH, (103.5, 73.5))
            + make_camera_info_messages(9, 9, 9, (4, 4), "/depth/info"),
        ),
        ("recording", make_camera_info_messages(340, 316, 2 * FOCAL_LENGTH, (207.5, 147.5))),
        (
            "run.bag",
            make_camera_info_messages(
                800, 600, 2 * FOCAL_LENGTH, (307.5, 207.5), roi=REGION, binning_x=2, binning_y=2
            ),
        ),
    ],
)
def test_wider_image_is_reprojected_to_trained_view(tmp_path, name, calibration):
    assert (
        import_first_mask(tmp_path / name, make_raw_messages(PADDED_RGB, "rgb8") + calibration)[0]
        == MASK
    ).all()


def test_rectified_image_uses_projection_matrix_without_distortion(bag):
    projection = [FOCAL_LENGTH, 0, 103.5, 0, 0, FOCAL_LENGTH, 73.5, 0, 0, 0, 1, 0]
    calibration = make_camera_info_messages(
        170, 158, 30, (80, 80), d=[0.3, 0, 0, 0, 0], p=projection
    )
    image_message = make_raw_messages(PADDED_RGB, "rgb8")[0]._replace(
        topic="/camera/image_rect_color"
    )
    assert (import_first_mask(bag, [image_message, *calibration])[0] == MASK).all()


def encode_millimeters(meters, image_format, prefix=b""):
    return make_compressed_messages(
        np.uint16(np.round(1000 * meters)), "png", None, image_format, prefix
    )


def encode_inverse_depth(meters):
    """Quantize as the transport does by default: 1 m resolution at 100 m, and 0 beyond 10 m."""
    scale = 100 * 101
    offset = 1 - scale / 10
    values = np.uint16(
        np.where((meters > 0) & (meters < 10), scale / meters.clip(min=0.1) + offset, 0)
    )
    prefix = struct.pack("<iff", 0, scale, offset)
    return make_compressed_messages(values, "png", None, "32FC1; compressedDepth png", prefix)


def test_inverse_depth_is_decoded_to_meters_and_zero_to_nan():
    (message,) = encode_inverse_depth(np.array([[0.5, 2.0, 20.0]]))
    decoded = decode_image(build_message(COMPRESSED, message.fields))
    assert decoded[0] == pytest.approx([0.5, 2.0, math.nan], abs=1e-3, nan_ok=True)


@pytest.mark.parametrize(
    "encode",
    [
        make_depth_messages,
        encode_inverse_depth,
        lambda meters: encode_millimeters(meters, "16UC1; compressedDepth", bytes(12)),
        lambda meters: encode_millimeters(meters, "16UC1; compressedDepth png"),
        lambda meters: encode_millimeters(meters, "16UC1; png compressed "),
    ],
)
def test_depth_image_is_segmented_with_recorded_tilt(bag, tmp_path, encode):
    mounting = {"position": CAMERA.position, "pitch": CAMERA.pitch}
    file = tmp_path / "camera.json"
    file.write_text(json.dumps({"mounting": mounting, "obstacles": {"method": "depth"}}))
    effective_pitch = CAMERA.pitch - 0.2
    descent = (
        np.sin(effective_pitch) + np.cos(effective_pitch) * (np.arange(128) - 63.5) / FOCAL_LENGTH
    )
    meters = np.tile(CAMERA.position[2] / descent[:, None], 128)
    meters[90:100, 20:40] /= 2
    meters[(meters < 0) | (meters > 10)] = 0
    messages = (
        encode(meters)
        + CAMERA_INFO
        + make_command_messages()
        + make_imu_messages(0, 0.3, lambda _: (0, -0.2))
    )
    (episode,), _ = import_bag(bag, messages, camera_file=file, imu_mounting=(0, 0, 0))
    mask = episode.frames.mask[0]
    assert mask[45:50, 10:20].all()
    assert not mask[:45].any()


OTHER_CAMERA_INFO = make_camera_info_messages(
    128, 128, FOCAL_LENGTH, (63.5, 63.5), "/rear/camera_info", header=make_header(0, "rear")
)


@pytest.mark.parametrize(
    ("calibration", "cause"),
    [
        ([], "no CameraInfo .*frame_id;"),
        (OTHER_CAMERA_INFO, r"\(found /rear/camera_info\)"),
        (make_camera_info_messages(128, 128, 0, (0, 0)), "k of /camera/camera_info is zero"),
    ],
)
@pytest.mark.parametrize(
    "images", [make_raw_messages(RGB, "rgb8"), make_raw_messages(LARGE_MASK, "mono8")]
)
def test_images_without_their_own_calibration_require_an_option(bag, images, calibration, cause):
    with pytest.raises(FormatError, match=f"{cause}.*--camera FILE.*camera_info=none"):
        import_first_mask(bag, images + calibration)
    (episode,), _ = import_bag(bag, names=NO_CAMERA_INFO, colour_key=BLUE_COLOR_KEY)
    assert (episode.frames.mask == MASK).all()


def test_camera_info_with_equal_frame_is_preferred_to_sibling_of_another_frame(bag):
    sibling = make_camera_info_messages(
        128, 128, 4 * FOCAL_LENGTH, (63.5, 63.5), header=make_header(0, "front")
    )
    mask, notes = import_first_mask(
        bag, set_frame(make_raw_messages(RGB, "rgb8"), "rear") + sibling + OTHER_CAMERA_INFO
    )
    assert (mask == MASK).all()
    assert "camera_info=/rear/camera_info" in notes


@pytest.mark.parametrize("frame", ["camera_link", "camera_optical"])
def test_camera_orientation_in_tf_static_must_match_the_assumed_pitch(tmp_path, frame):
    def build_messages(pitch, yaw=0):
        transforms = build_tf_static(
            ("base_link", "camera_link", 0, pitch, yaw),
            ("camera_link", "camera_optical", -math.pi / 2, 0, -math.pi / 2),
        )
        return set_frame(make_raw_messages(RGB, "rgb8"), frame) + CAMERA_INFO + transforms

    assert (import_first_mask(tmp_path / "trained", build_messages(CAMERA.pitch))[0] == MASK).all()
    with pytest.raises(FormatError, match=r"with --camera-pitch 0\.700 or --camera FILE"):
        import_first_mask(tmp_path / "pitched", build_messages(0.7))
    with pytest.raises(FormatError, match="with --camera FILE"):
        import_first_mask(tmp_path / "yawed", build_messages(CAMERA.pitch, 0.5))


def test_narrow_camera_error_names_coverage_and_fov(bag):
    with pytest.raises(FormatError, match=r"sees 25% .* camera\.fov to 1\.2[45] .*--partial-view"):
        import_first_mask(
            bag,
            make_raw_messages(RGB, "rgb8")
            + make_camera_info_messages(128, 128, 2 * FOCAL_LENGTH, (63.5, 63.5)),
        )
    assert "sees 25%" in import_bag(bag, partial_view=True, colour_key=BLUE_COLOR_KEY)[1]


@pytest.mark.parametrize(
    ("messages", "cause"),
    [
        (make_raw_messages(MASK, "64FC1"), "'64FC1'"),
        (make_raw_messages(RGBA, "rgb8"), "4 bytes for each of 128 pixels"),
        (
            make_compressed_messages(MASK, "png", image_format="16UC1; compressedDepth rvl"),
            "format set to png",
        ),
        (
            make_compressed_messages(MASK, "jpeg", image_format="16UC1; jpeg compressed mono8"),
            "to 8 bits",
        ),
        (encode_millimeters(MASK * 1.0, "32FC1; compressedDepth", bytes(12)), "quantization"),
        (make_depth_messages(np.ones((64, 64))), "depth, not a mask"),
        (make_raw_messages(MASK, "rgb8"), "4096 bytes in rows of 64"),
        (
            make_raw_messages(np.arange(4096).astype(np.uint8).reshape(64, 64), "mono8"),
            "a photograph",
        ),
        (
            make_raw_messages(MASK, "mono8") + make_raw_messages(LARGE_MASK, "mono8", time=0.25),
            "0.25 s: its size changes",
        ),
        (make_compressed_messages(RGB, "png", byte_count=100), "complete JPEG or PNG"),
        (make_compressed_messages(MASK * 3, "jpeg"), "JPEG destroys"),
        (
            make_raw_messages(MASK, "mono8") + make_camera_info_messages(640, 480, 200, (320, 240)),
            "camera_info=none",
        ),
        (
            make_raw_messages(RGB, "rgb8")
            + make_camera_info_messages(128, 128, 9, (9, 9), distortion_model="fov", d=[1]),
            "'fov'",
        ),
    ],
)
def test_invalid_image_error_names_bag_and_topic(bag, messages, cause):
    with pytest.raises(FormatError, match=r"run\.bag: .*/camera/image") as error_info:
        import_first_mask(bag, messages)
    assert cause in str(error_info.value)


@pytest.mark.parametrize("has_camera_info", [True, False])
@pytest.mark.parametrize(
    ("topic", "keys", "is_rectified"),
    [
        ("/camera/image", {"rectified": True}, True),
        ("/camera/image_rect", {}, True),
        ("/camera/image_rect", {"rectified": False}, False),
    ],
)
def test_rectified_key_overrides_the_topic_name(bag, has_camera_info, topic, keys, is_rectified):
    correct, incorrect = [FOCAL_LENGTH, 0, 103.5, 0, FOCAL_LENGTH, 73.5], [30, 0, 80, 0, 30, 80]
    k, p = (incorrect, correct) if is_rectified else (correct, incorrect)
    matrices = {"k": [*k, 0, 0, 1], "p": [*p[:3], 0, *p[3:], 0, 0, 0, 1, 0]}
    config = keys | {
        "calibration": {"width": 170, "height": 158} | matrices,
        "mounting": {"position": CAMERA.position, "pitch": CAMERA.pitch},
        "obstacles": {"method": "colour", "hue": [190, 260]},
    }
    (camera_file := bag.with_name("camera.json")).write_text(json.dumps(config))
    messages = [make_raw_messages(PADDED_RGB, "rgb8")[0]._replace(topic=topic)]
    if has_camera_info:
        messages += make_camera_info_messages(170, 158, k[0], (k[2], k[5]), p=matrices["p"])
    assert (import_first_mask(bag, messages, camera_file=camera_file)[0] == MASK).all()
