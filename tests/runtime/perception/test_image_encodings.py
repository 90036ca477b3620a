import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from latentnav.runtime.perception.image_encodings import ENCODINGS, decode_image_bytes

WIDTH, HEIGHT = 48, 20
EACH_PADDING = pytest.mark.parametrize("padding", [0, 6])


def make_noise(*shape, dtype=np.uint8):
    return np.random.default_rng(0).integers(0, np.iinfo(dtype).max + 1, shape, dtype)


def pack_rows(pixels, padding=0, fill=None):
    """Return the rows' bytes with random or constant padding."""
    rows = np.ascontiguousarray(pixels).view(np.uint8).reshape(len(pixels), -1)
    padding_bytes = (
        make_noise(len(rows), padding) if fill is None else np.full((len(rows), padding), fill)
    )
    return np.hstack([rows, padding_bytes.astype(np.uint8)])


def decode_rows(rows, encoding, width=WIDTH, height=HEIGHT, big_endian=False):
    return decode_image_bytes(rows.tobytes(), encoding, width, height, rows.shape[1], big_endian)


def assert_close(actual, expected, tolerance):
    assert (actual.dtype, actual.shape) == (np.uint8, expected.shape)
    np.testing.assert_allclose(actual.astype(int), expected, rtol=0, atol=tolerance)


@EACH_PADDING
@pytest.mark.parametrize(
    ("encoding", "shape", "conversion"),
    [
        ("yuyv", (HEIGHT, WIDTH, 2), cv2.COLOR_YUV2RGB_YUY2),
        ("yuv422_yuy2", (HEIGHT, WIDTH, 2), cv2.COLOR_YUV2RGB_YUY2),
        ("uyvy", (HEIGHT, WIDTH, 2), cv2.COLOR_YUV2RGB_UYVY),
        ("yuv422", (HEIGHT, WIDTH, 2), cv2.COLOR_YUV2RGB_UYVY),
        ("nv12", (HEIGHT * 3 // 2, WIDTH), cv2.COLOR_YUV2RGB_NV12),
        ("nv21", (HEIGHT * 3 // 2, WIDTH), cv2.COLOR_YUV2RGB_NV21),
        ("8UC3", (HEIGHT, WIDTH, 3), cv2.COLOR_BGR2RGB),
        ("8UC4", (HEIGHT, WIDTH, 4), cv2.COLOR_BGRA2RGB),
    ],
)
def test_decode_matches_opencv(encoding, shape, conversion, padding):
    pixels = make_noise(*shape)
    actual = decode_rows(pack_rows(pixels, padding), encoding)
    assert_close(actual, cv2.cvtColor(pixels, conversion), 1)


@EACH_PADDING
def test_decode_nv24_matches_opencv_on_upsampled_nv12(padding):
    nv12 = make_noise(HEIGHT * 3 // 2, WIDTH)
    chroma = nv12[HEIGHT:].reshape(HEIGHT // 2, WIDTH // 2, 2).repeat(2, 0).repeat(2, 1)
    data = pack_rows(nv12[:HEIGHT], padding).tobytes() + pack_rows(chroma, 2 * padding).tobytes()
    actual = decode_image_bytes(data, "nv24", WIDTH, HEIGHT, WIDTH + padding)
    assert_close(actual, cv2.cvtColor(nv12, cv2.COLOR_YUV2RGB_NV12), 1)


@pytest.mark.parametrize("size", [(48, 20), (47, 21)])
@pytest.mark.parametrize("bit_depth", [8, 16])
@pytest.mark.parametrize("pattern", ["rggb", "bggr", "gbrg", "grbg"])
def test_decode_bayer_matches_opencv_inside_the_border(pattern, bit_depth, size):
    mosaic = make_noise(*size[::-1], dtype=np.dtype(f"uint{bit_depth}"))
    expected = cv2.cvtColor(mosaic, getattr(cv2, f"COLOR_Bayer{pattern.upper()}2RGB"))
    actual = decode_rows(pack_rows(mosaic, 4), f"bayer_{pattern}{bit_depth}", *size)
    assert_close(actual[1:-1, 1:-1], expected[1:-1, 1:-1] >> (bit_depth - 8), bit_depth // 16)


def test_decode_bayer_keeps_a_uniform_color_up_to_the_border():
    mosaic = np.tile(np.array([[90, 200], [10, 90]], np.uint8), (HEIGHT // 2, WIDTH // 2))
    assert (decode_rows(mosaic, "bayer_grbg8") == (200, 90, 10)).all()


@pytest.mark.parametrize("dtype", ["<u2", ">u2"])
@pytest.mark.parametrize("order", ["rgb", "bgr", "rgba", "bgra"])
def test_decode_reduces_16_bit_color_to_the_high_byte(order, dtype):
    values = {"r": 0xC801, "g": 0x6402, "b": 0x0A03, "a": 0xFFFF}
    pixels = np.full((HEIGHT, WIDTH, len(order)), [values[name] for name in order], dtype)
    actual = decode_rows(pack_rows(pixels), f"{order}16", big_endian=dtype[0] == ">")
    assert_close(actual, np.full((HEIGHT, WIDTH, 3), (0xC8, 0x64, 0x0A)), 0)


@pytest.mark.parametrize("padding", [0, 16])
@pytest.mark.parametrize(
    ("encoding", "pixels"),
    [
        ("rgb8", np.full((HEIGHT, 96, 4), (150, 150, 150, 255), np.uint8)),
        ("bgr8", make_noise(HEIGHT, 848, 4)),
        ("mono8", make_noise(HEIGHT, 64, 3)),
        ("16UC1", np.full((HEIGHT, 64), 1.5, np.float32)),
    ],
)
def test_decode_rejects_more_channels_than_the_encoding_declares(encoding, pixels, padding):
    with pytest.raises(ValueError, match=f"but {encoding} has .; set the true encoding"):
        decode_rows(pack_rows(pixels, padding, fill=0), encoding, pixels.shape[1])


def test_decode_rejects_a_three_channel_mask_declared_mono_whose_right_part_is_empty():
    mask = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
    mask[:, :5] = 255
    with pytest.raises(ValueError, match="holds 3 bytes for each of 48 pixels, but mono8 has 1"):
        decode_rows(pack_rows(mask), "mono8")


@given(st.integers(1, 900), st.sampled_from([4, 16, 64, 128, 256, 512]), st.sampled_from([1, 3]))
def test_decode_accepts_rows_padded_to_any_alignment(width, alignment, channel_count):
    pixels = make_noise(3, width, channel_count)
    rows = pack_rows(pixels, -width * channel_count % alignment, fill=0)
    actual = decode_rows(rows, "rgb8" if channel_count == 3 else "mono8", width, 3)
    assert (np.atleast_3d(actual) == pixels).all()


@given(st.sampled_from(list(ENCODINGS)), *[st.integers(0, 5)] * 2, st.integers(0, 24), st.data())
def test_decode_returns_the_declared_size_or_raises_value_error(
    encoding, width, height, step, data
):
    size = int(height * step * data.draw(st.sampled_from([0.5, 1, 1.5, 3])))
    try:
        shape = decode_image_bytes(bytes(size), encoding, width, height, step).shape[:2]
    except ValueError as error:
        shape = (height, width) if "its publisher" in str(error) else error
    assert shape == (height, width)


@pytest.mark.parametrize(
    ("encoding", "width", "step", "message"),
    [
        ("64FC3", 4, 96, "its encoding is '64FC3'; use one of rgb8"),
        ("yuyv", 5, 10, "its size is 5×4, but yuyv needs a multiple of 2×1"),
        ("nv12", 4, 4, "16 bytes in rows of 4 are no 4×4 nv12 image"),
    ],
)
def test_decode_error_names_the_cause(encoding, width, step, message):
    with pytest.raises(ValueError, match=message):
        decode_image_bytes(bytes(4 * step), encoding, width, 4, step)
