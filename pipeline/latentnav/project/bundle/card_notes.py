"""Keeping a user's notes in MODEL_CARD.md when the card is generated again.

A generated card ends in a marker, an HTML comment with a digest of each generated line. All text
below the marker is a note, and so is each line above it that has none of those digests.
"""

import codecs
import re
import zlib
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

# The manifest has no checksum for this file, so that adding a note does not invalidate the bundle.
MODEL_CARD_FILENAME = "MODEL_CARD.md"
MARKER_PREFIX = "<!-- Write your notes below this line; packaging keeps them. Generated lines: "
MARKER_PATTERN = re.compile(rf"{re.escape(MARKER_PREFIX)}([0-9a-f\s]*)-->")

# The card of a version 1 bundle has no marker. These are the digests of its fixed lines, and the
# patterns of its variable lines and of the rows under its table headers.
VERSION_1_DIGESTS = """
63e274bc b1f6a322 69dbd238 ae0ebc08 09481572 bd53e957 3adf0e36 938f4c23 402ce31a ee18efc8 281c4a0f
4defba85 e5136498 a83a09c9 cf1492ab 3e9d21af d5332e70 8a27cb36 7dc40649 8206d036 8fd4a7f6 84116b56
19d5426b 91c06693
"""
VERSION_1_LINE = re.compile(
    r"On [\d,]+ steps of stored episodes, the graph's command was within"
    r"|\S+ of torch's on [\d.]+%\.|The largest difference was \S+\."
    r"|- In its weakest suite, `\w+`, \d+ of \d+ episodes touched, fell or timed out\."
)
VERSION_1_ROW = re.compile(
    r"[-| ]+|\| `\w+` +\| \d+ +(\| \d+: [^|]+\) +){4}\||\| `[^`]+` +\| `[0-9a-f]+` +\|"
    r"|\| (Camera position|Camera pitch|Field of view|`robot\.\w+`|A command of 1|Top speeds"
    r"|Command limits|Gait response) +\|[^|]+\|"
)


def add_notes_marker(card: str) -> str:
    """Return the generated text of a card, followed by its marker."""
    digests = " ".join(_compute_digest(line) for line in card.splitlines() if line.strip())
    return f"{card.rstrip()}\n\n{MARKER_PREFIX}{digests} -->\n"


def copy_card_notes(source: Path, destination: Path) -> None:
    """Replace the notes of the card `destination` with those of `source`, if both files exist."""
    if not (source.is_file() and destination.is_file()):
        return
    notes = extract_notes(_read_card(source))
    text = _read_card(destination)
    if notes == extract_notes(text):
        return
    generated = "\n".join(line for line, is_note in _classify_lines(text) if not is_note)
    card = add_notes_marker(re.sub(r"\n{3,}", "\n\n", generated).strip())
    destination.write_bytes((card + (notes and f"\n{notes}\n")).encode(errors="surrogateescape"))


def extract_notes(card: str) -> str:
    """Return the lines that a user added to `card` or edited, with a blank line between blocks."""
    blocks = []
    for is_generated, group in groupby(
        _classify_lines(card), key=lambda entry: bool(entry[0].strip()) and not entry[1]
    ):
        if not is_generated:
            blocks.append("\n".join(line for line, _ in group).strip("\n"))
    return "\n\n".join(block for block in blocks if block.strip())


def _classify_lines(card: str) -> Iterator[tuple[str, bool]]:
    """Yield each line but the marker, and whether it is a note."""
    marker = MARKER_PATTERN.search(card)
    body, footer = (card[: marker.start()], card[marker.end() :]) if marker else (card, "")
    digests = set((marker[1] if marker else VERSION_1_DIGESTS).split())
    in_generated_table = False
    for line in body.splitlines():
        has_digest = _compute_digest(line) in digests
        in_generated_table = line.startswith("|") and (in_generated_table or has_digest)
        pattern = VERSION_1_ROW if in_generated_table else VERSION_1_LINE
        is_generated = has_digest or (not marker and pattern.fullmatch(line.strip()))
        yield line, bool(line.strip()) and not is_generated
    for line in footer.splitlines():
        yield line, True


def _compute_digest(line: str) -> str:
    """Return the CRC-32 of `line` without white space, which editors change in tables."""
    return f"{zlib.crc32(''.join(line.split()).encode(errors='surrogateescape')):08x}"


def _read_card(path: Path) -> str:
    """Read a card. Invalid UTF-8 is escaped, so that it is written back unchanged."""
    content = path.read_bytes()
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16", errors="replace")
    return content.decode("utf-8-sig", errors="surrogateescape")
