import hashlib

from latentnav.utils.seeding import derive_seed


def test_derive_seed_returns_first_63_bits_of_label_hash():
    assert derive_seed(0, "train") == int(hashlib.sha256(b"0/train").hexdigest()[:16], 16) // 2


def test_derive_seed_depends_on_label_order_and_boundaries():
    assert len({derive_seed(1, 23), derive_seed(12, 3), derive_seed(23, 1), derive_seed(123)}) == 4
