"""Just-in-time compilation with a cache that is invalidated by any edit to this package."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

from numba import njit

_SOURCE = b"".join(file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py")))
_SOURCE_HASH = hashlib.sha256(_SOURCE).hexdigest()[:12]


def compile_kernel[Function: Callable[..., Any]](
    function: Function, signature: str | None = None
) -> Function:
    """Apply `numba.njit`, with a cache that is valid until any file in this directory changes.

    numba checks only the file that defines a function, although it inlines callees and constants
    from other files. It names cache files after the function, so appending the directory's hash to
    the name invalidates them.
    """
    function.__qualname__ += f"_{_SOURCE_HASH}"
    return cast(Function, njit(signature, cache=True, error_model="numpy")(function))
