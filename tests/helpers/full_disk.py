"""Simulation of a full disk with a file size limit."""

import resource
from contextlib import contextmanager


@contextmanager
def limit_file_size(size):
    """Limit the files that this process and its children write to `size` bytes."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
