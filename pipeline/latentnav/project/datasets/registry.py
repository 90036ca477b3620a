"""Lookup of stores by name in datasets/, in the working tree or at a git revision."""

import os
import shlex
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from latentnav.data.format import SHARD_ROWS
from latentnav.data.store import Store
from latentnav.project.paths import require_project_root
from latentnav.project.stages.context import DATASETS_DIRECTORY
from latentnav.utils.exceptions import ConfigError, FormatError, UserError
from latentnav.utils.schema import format_unknown_choice

if TYPE_CHECKING:
    from dvc.output import Output

STORE_SUFFIX = ".zarr"
CACHE_RECOVERY_HINT = (
    "if it was intact when committed, restore DVC's cache from a remote or a backup"
)
MIN_PROGRESS_FRAMES = 250_000  # reading this many frames takes a few seconds


def count_frames(store: Store) -> int:
    """Return the number of frames: one per step, plus the first frame of each episode."""
    return int(store.summary["steps"] + store.summary["episodes"])


class ProgressReportingStore(Store):
    """A store that shows a progress bar while it reads many masks, which dominate the read time."""

    def iter_blocks(self, name: str) -> Iterator[np.ndarray]:
        if name != "frames/mask" or count_frames(self) < MIN_PROGRESS_FRAMES:
            yield from super().iter_blocks(name)
            return
        from latentnav.utils.progress import show_progress

        with show_progress(f"reading {self.path.name}", count_frames(self)) as progress:
            for rows in super().iter_blocks(name):
                yield rows
                progress.advance(len(rows))


class FirstShardStore(Store):
    """A store that reads only the first shard of a large array, and so cannot verify its hash."""

    is_truncated = False

    def iter_blocks(self, name: str) -> Iterator[np.ndarray]:
        if count_frames(self) <= SHARD_ROWS:
            return super().iter_blocks(name)
        self.is_truncated = True
        return islice(super().iter_blocks(name), 1)


def link_revision(root: Path, rev: str, directory: Path, destination: Path) -> list[Path]:
    """Recreate `directory` at revision `rev` under `destination`, without a checkout.

    Files in git are copied, and DVC outputs are linked to the cache of the project in `root`.

    Returns:
        The outputs that were skipped because the cache lacks some of their files. Zarr would read
        a missing file as zeros.
    """
    # DVC takes half a second to import, so it is imported only to read a revision.
    from dvc.scm import NoSCM, RevError

    from latentnav.project.dvc_pipeline import open_repository

    with open_repository(root) as repo:
        if isinstance(repo.scm, NoSCM):
            raise ConfigError(f"{root}: not under git, so it has no revisions; leave out --rev")
        try:
            with repo.switch(rev):
                if repo.fs.exists(committed := repo.fs.join(repo.root_dir, *directory.parts)):
                    repo.fs.get(committed, str(destination / directory), recursive=True)
                outputs = {Path(*out.index_key[1]): out for out in repo.index.outs}
                return [
                    path
                    for path, out in outputs.items()
                    if path.is_relative_to(directory) and out.use_cache and out.hash_info
                    if not _link_cached_output(out, destination / path)
                ]
        except RevError:
            raise ConfigError(
                f"unknown git revision '{rev}'; commit first, or choose one from 'git log --all'"
            ) from None


def _link_cached_output(out: Output, target: Path) -> bool:
    """Link `target` to the cached files of `out`, and return whether all of them are cached."""
    from dvc_data.hashfile.tree import Tree
    from dvc_objects.errors import ObjectFormatError

    hashes = {target: out.hash_info}
    if out.hash_info.isdir:
        try:
            tree = Tree.load(out.cache, out.hash_info)
        except FileNotFoundError, ObjectFormatError:
            return False
        hashes = {target.joinpath(*parts): hash_info for parts, _, hash_info in tree}
    cached = {
        link: Path(out.cache.oid_to_path(hash_info.value)) for link, hash_info in hashes.items()
    }
    if not all(file.is_file() for file in cached.values()):
        return False
    for link, file in cached.items():
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(file)
    return True


@dataclass(frozen=True)
class DatasetRegistry:
    """The stores of one revision. A name is a store's path under datasets/, without `.zarr`."""

    rev: str | None = None
    revision_root: Path | None = None  # the directory that contains the revision's datasets/
    uncached_outputs: tuple[Path, ...] = ()  # stores or directories that DVC's cache lacks

    @cached_property
    def directory(self) -> Path:
        return (self.revision_root or require_project_root()) / DATASETS_DIRECTORY

    def list_names(self) -> list[str]:
        """Return the store names, including uncached ones, sorted so that `r2` precedes `r10`."""
        paths = [path.relative_to(self.directory) for path in _find_stores(self.directory)]
        paths += [output.relative_to(DATASETS_DIRECTORY) for output in self.uncached_outputs]
        names = (path.as_posix().removesuffix(STORE_SUFFIX) for path in paths)
        return sorted(names, key=lambda name: (len(name), name))

    def resolve_name(self, query: str) -> str | None:
        """Return the full name for a name, its last components or a path in datasets/, or None."""
        name = Path(query).as_posix().removesuffix(STORE_SUFFIX)
        path, datasets = Path(os.path.abspath(query)), require_project_root() / DATASETS_DIRECTORY  # noqa: PTH100
        if path.suffix == STORE_SUFFIX and path.is_relative_to(datasets):
            name = path.relative_to(datasets).with_suffix("").as_posix()
        names = self.list_names()
        matches = [name] if name in names else [n for n in names if n.endswith(f"/{name}")]
        if len(matches) > 1:
            raise ConfigError(f"'{query}' could be {' or '.join(matches)}; give the whole name")
        self._require_cached(matches[0] if matches else name)
        return matches[0] if matches else None

    def open_store(self, query: str) -> tuple[str, Store]:
        """Return the full name and the store. Without `rev`, `query` may be any store's path."""
        if not self.rev and (path := Path(query)).suffix == STORE_SUFFIX and path.is_dir():
            return path.stem, ProgressReportingStore(path)
        if name := self.resolve_name(query):
            recovery_hint = CACHE_RECOVERY_HINT if self.rev else None
            return name, ProgressReportingStore(
                self.directory / f"{name}{STORE_SUFFIX}", recovery_hint
            )
        if names := self.list_names():
            message = format_unknown_choice("store", query, names)
            pull_hint = "If it was made elsewhere, run 'dvc pull'."
            raise ConfigError(
                f"at {self.rev}: {message}" if self.rev else f"{message}\n{pull_hint}"
            )
        if self.rev:
            raise ConfigError(f"no store '{query}': datasets/ has none at {self.rev}; check --rev")
        raise ConfigError(
            f"no store '{query}': datasets/ has none yet; run 'dvc repro' or 'dvc pull'"
        )

    def format_label(self, name: str) -> str:
        return f"{name} at {self.rev}" if self.rev else name

    def rewrite_paths(self, message: str) -> str:
        """Return `message` with the temporary `revision_root` replaced by the revision's name."""
        if not self.revision_root:
            return message
        return message.replace(f"{self.revision_root}/", f"{self.rev}:")

    def _require_cached(self, name: str) -> None:
        outputs = [output.as_posix() for output in self.uncached_outputs]
        if any(
            (DATASETS_DIRECTORY / name).is_relative_to(out.removesuffix(STORE_SUFFIX))
            for out in outputs
        ):
            raise FormatError(
                f"{', '.join(outputs)} at {self.rev}: not in DVC's cache; "
                f"run 'dvc fetch --all-commits {shlex.join(outputs)}'\n"
                "'dvc pull' gets only the current data. If that commit names no remote, first run "
                "'dvc remote add --local --default NAME URL'."
            )


@contextmanager
def open_dataset_registry(rev: str | None = None) -> Iterator[DatasetRegistry]:
    """Yield the current project's registry. Stores at `rev` are readable until the block ends."""
    if rev is None:
        yield DatasetRegistry()
        return
    with tempfile.TemporaryDirectory(prefix="latentnav-") as temporary_directory:
        uncached_outputs = link_revision(
            require_project_root(), rev, DATASETS_DIRECTORY, Path(temporary_directory)
        )
        registry = DatasetRegistry(
            rev,
            Path(temporary_directory),
            tuple(p for p in uncached_outputs if p.suffix in (STORE_SUFFIX, "")),
        )
        try:
            yield registry
        except UserError as error:
            raise type(error)(registry.rewrite_paths(str(error))) from None


def _find_stores(directory: Path) -> Iterator[Path]:
    for path in directory.glob("[!.]*/"):  # a hidden directory may be an incomplete store
        yield from [path] if path.suffix == STORE_SUFFIX else _find_stores(path)
