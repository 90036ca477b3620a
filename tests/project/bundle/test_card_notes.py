from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from latentnav.project.bundle.card_notes import add_notes_marker, copy_card_notes, extract_notes

VERSION_1_CARD = Path(__file__).with_name("model_card_version_1.md").read_text(encoding="utf-8")
CARD = add_notes_marker("# Card\n\nScore: 90%\n\n## Limits\n\n- Flat floors\n")
NEW_CARD = add_notes_marker("# Card\n\nScore: 95%\n")
NOTES = "## On our robot\n\n| Suite | Runs |\n|---|---|\n| `blocked` | 9 |\n\n\n    café  "
parametrize_cards = pytest.mark.parametrize(
    "card", [CARD, VERSION_1_CARD], ids=["marked", "version 1"]
)


@parametrize_cards
def test_unedited_card_has_no_notes(card):
    assert extract_notes(card) == ""


def test_version_1_card_with_other_metrics_has_no_notes():
    card = VERSION_1_CARD.replace("1,991", "87").replace("`moving`", "`traps`")
    card = card.replace("25 of 300", "3 of 4").replace("`biped` ", "`robots/g1.xml`")
    assert extract_notes(card.replace("r2.zarr", "imported/lab.zarr")) == ""


@parametrize_cards
@given(data=st.data())
def test_line_inserted_anywhere_is_the_only_note(card, data):
    lines = card.splitlines()
    note = data.draw(st.sampled_from(["- Slips on tiles", "| Mass | 35 kg |", "## Ours", "```"]))
    lines.insert(data.draw(st.integers(0, len(lines))), note)
    assert note in extract_notes("\n".join(lines)).splitlines()
    if note.startswith("|"):
        assert extract_notes("\n".join(lines)) == note


@parametrize_cards
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_appended_notes_are_copied_verbatim_and_only_once(tmp_path, card, encoding, newline):
    old_path, new_path = tmp_path / "old.md", tmp_path / "new.md"
    old_path.write_text(f"{card}\n{NOTES}\n", encoding=encoding, newline=newline)
    for _ in range(2):
        new_path.write_text(NEW_CARD)
        copy_card_notes(old_path, new_path)
        assert new_path.read_text(encoding="utf-8") == f"{NEW_CARD}\n{NOTES}\n"
        new_path.replace(old_path)


def test_note_in_a_legacy_encoding_keeps_its_bytes(tmp_path):
    (tmp_path / "old.md").write_bytes(CARD.encode() + "café\n".encode("cp1252"))
    (tmp_path / "new.md").write_text(NEW_CARD)
    copy_card_notes(tmp_path / "old.md", tmp_path / "new.md")
    assert (tmp_path / "new.md").read_bytes().endswith(b"\ncaf\xe9\n")
