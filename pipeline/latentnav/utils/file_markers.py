"""A comment at the end of an image or video that identifies the command that wrote it.

Viewers ignore the comment. An editor that saves the file drops or moves it, so an edited file no
longer counts as generated.
"""

import os
import struct
import zlib
from pathlib import Path


def write_marker(path: Path, label: str) -> None:
    """Add the comment for `label` to a finished PNG, JPEG, GIF, MP4, SVG or PDF file."""
    comment, trailer = _encode_marker(path.suffix.lower(), label)
    with path.open("r+b") as file:
        file.seek(-len(trailer), os.SEEK_END)
        file.write(comment + trailer)


def has_marker(path: Path, label: str) -> bool:
    """Return whether `write_marker(path, label)` was the last write to the file."""
    expected = b"".join(_encode_marker(path.suffix.lower(), label))
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - len(expected)))
        return file.read() == expected


def _encode_marker(suffix: str, label: str) -> tuple[bytes, bytes]:
    """Return the format's comment block, and the end-of-file trailer that must follow it."""
    text = f"latentnav {label}".encode("ascii")
    match suffix:
        case ".png":
            return _encode_png_chunk(b"tEXt", b"Source\0" + text), _encode_png_chunk(b"IEND", b"")
        case ".jpg":
            return b"\xff\xfe" + struct.pack(">H", len(text) + 2) + text, b"\xff\xd9"
        case ".gif":
            return b"\x21\xfe" + bytes([len(text)]) + text + b"\0", b"\x3b"
        case ".mp4":
            return struct.pack(">I", len(text) + 8) + b"free" + text, b""
        case ".svg":
            return b"<!-- " + text + b" -->\n", b""
        case ".pdf":
            return b"% " + text + b"\n", b""
    raise ValueError(f"no marker is defined for the suffix {suffix!r}")


def _encode_png_chunk(chunk_type: bytes, data: bytes) -> bytes:
    body = chunk_type + data
    return struct.pack(">I", len(data)) + body + struct.pack(">I", zlib.crc32(body))
