import pytest

from helpers.builders import make_episode
from latentnav.data.manifest import read_store_manifest, write_store_manifest
from latentnav.data.store import write_store
from latentnav.utils.exceptions import FormatError


def test_read_store_manifest_preserves_order_and_detects_a_replaced_store(tmp_path):
    paths = [tmp_path / "r2.zarr", tmp_path / "r10.zarr"]
    write_store_manifest(
        tmp_path / "list.json", [write_store(path, [make_episode(1)], {}) for path in paths]
    )
    (tmp_path / "removed.zarr").mkdir()
    assert [store.path for store in read_store_manifest(tmp_path / "list.json")] == paths

    write_store(paths[1], [make_episode(1, seed=1)], {})
    with pytest.raises(FormatError, match=r"r10\.zarr: .*list\.json"):
        read_store_manifest(tmp_path / "list.json")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        *[(None, "missing"), ("{", "not a"), ("[]", "not a"), ('{"version": 2}', "upgrade")],
        ('{"version": 1, "stores": {"../r1.zarr": ""}}', "not a"),
        pytest.param("[" * 100_000, "not a", id="nested"),
    ],
)
def test_read_store_manifest_rejects_invalid_file(tmp_path, text, cause):
    if text:
        (tmp_path / "list.json").write_text(text)
    with pytest.raises(FormatError, match=f"list.json: .*{cause}"):
        read_store_manifest(tmp_path / "list.json")
