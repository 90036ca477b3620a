"""Seeds for independent random streams, which make results independent of job scheduling."""

import hashlib


def derive_seed(*labels: str | int) -> int:
    """Return a 63-bit seed that depends on every label, such as `(seed, "train", "r1", 7)`."""
    digest = hashlib.sha256("/".join(map(str, labels)).encode()).digest()
    return int.from_bytes(digest[:8]) >> 1
