"""Summaries, diffs and verification of stores. The results are the JSON of `latentnav data`."""

import hashlib
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from latentnav.data.format import SHARD_ROWS, SummaryAccumulator
from latentnav.data.plausibility import require_plausible_stored_episode
from latentnav.data.store import Store
from latentnav.data.validation import validate_frames
from latentnav.project.config.params_file import flatten_mapping
from latentnav.project.datasets.registry import DatasetRegistry, FirstShardStore, count_frames
from latentnav.utils.exceptions import FormatError
from latentnav.utils.io import list_files


def summarize_store(name: str, store: Store) -> dict[str, Any]:
    """Return the totals, size, hash, fields and provenance of `store` from its metadata."""
    return {
        "name": name,
        **store.summary,
        "bytes": sum(file.stat().st_size for file in list_files(store.path)),
        "sha256": store.sha256,
        "fields": {field: field_info._asdict() for field, field_info in store.get_fields().items()},
        "lacks": store.missing_fields,
        "provenance": store.provenance,
    }


def describe_store(name: str, store: Store, scan: bool = False) -> dict[str, Any]:
    """Return the summary with each field's minimum (`least`) and maximum (`greatest`).

    If the store does not record these, they are computed from its first shard, or from all shards
    if `scan` is true. `frames_in_ranges` is the number of frames that they cover.
    """
    description = summarize_store(name, store)
    first_shard = FirstShardStore(store.path, store.recovery_hint)
    for field, field_info in description["fields"].items():
        value_range = (store if scan else first_shard).get_value_range(field)
        field_info["least"], field_info["greatest"] = value_range or (None, None)
    covered_frame_count = SHARD_ROWS if first_shard.is_truncated else count_frames(store)
    return description | {"frames": count_frames(store), "frames_in_ranges": covered_frame_count}


class Digests(NamedTuple):
    fields: dict[str, bytes]  # of each field over all episodes
    episodes: Counter[bytes]


def diff_named_stores(
    before: DatasetRegistry, after: DatasetRegistry, name: str, new_name: str | None
) -> dict[str, Any]:
    """Compare the store `name` in `before` with the store `new_name` in `after`.

    If `new_name` is None, `name` is used in both registries, and one of them may lack it.
    """
    if new_name is None:
        in_old, in_new = before.resolve_name(name), after.resolve_name(name)
        if in_new and not in_old:
            return {"old": None, "new": after.format_label(in_new), "status": "added"}
        if in_old and not in_new:
            return {"old": before.format_label(in_old), "new": None, "status": "removed"}
    (name, old), (new_name, new) = before.open_store(name), after.open_store(new_name or name)
    return {
        "old": before.format_label(name),
        "new": after.format_label(new_name),
        **diff_stores(old, new),
    }


def diff_stores(old: Store, new: Store) -> dict[str, Any]:
    """Return the differences in summary, episodes, fields and provenance.

    A changed value is `{"old": ..., "new": ...}`, with None on a side that lacks it.
    """
    common_fields = [name for name in old.field_names if name in new.field_names]
    is_identical = old.sha256 == new.sha256
    if is_identical:
        changed, shared_count = [], old.summary["episodes"]
    else:
        before, after = _compute_digests(old, common_fields), _compute_digests(new, common_fields)
        changed = [name for name in before.fields if before.fields[name] != after.fields[name]]
        shared_count = (before.episodes & after.episodes).total()
    return {
        "status": "same" if is_identical else "changed",
        "summary": _diff_mappings(
            dict(flatten_mapping(old.summary)), dict(flatten_mapping(new.summary))
        ),
        "episodes": {
            "shared": shared_count,
            "removed": old.summary["episodes"] - shared_count,
            "added": new.summary["episodes"] - shared_count,
        },
        "fields": {
            "changed": changed,
            "removed": [name for name in old.field_names if name not in common_fields],
            "added": [name for name in new.field_names if name not in common_fields],
        },
        "provenance": _diff_mappings(_flatten_provenance(old), _flatten_provenance(new)),
    }


def _compute_digests(store: Store, fields: list[str]) -> Digests:
    """Hash each field and each episode. An episode's digest covers `fields` and its outcome."""
    columns = {name: hashlib.sha256() for name in (*fields, "outcome", "scene")}
    episodes: Counter[bytes] = Counter()
    for episode in store.iter_episodes():
        parts = {name: hashlib.sha256(getattr(episode.frames, name)).digest() for name in fields}
        parts["outcome"] = episode.outcome.encode()
        episodes[b"".join(parts.values())] += 1
        parts["scene"] = episode.scene.model_dump_json().encode() if episode.scene else b""
        for name, part in parts.items():
            columns[name].update(part)
    return Digests({name: column.digest() for name, column in columns.items()}, episodes)


def _flatten_provenance(store: Store) -> dict[str, Any]:
    """Return the provenance by dotted key: the parameters and each stage's source hash."""
    provenance = dict(store.provenance)
    for stage, record in provenance.pop("stages", {}).items():
        provenance |= record["parameters"] | {f"source of {stage}": record.get("source")}
    return dict(flatten_mapping(provenance))


def _diff_mappings(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    return {
        key: {"old": old.get(key), "new": new.get(key)}
        for key in {**old, **new}
        if old.get(key) != new.get(key)
    }


def verify_store(store: Store) -> None:
    """Read all of `store`, and validate its hashes, shapes, values, summary and plausibility."""
    accumulator = SummaryAccumulator(store.field_names)
    for index, episode in enumerate(store.iter_episodes()):
        location = f"{store.path}: episode {index}"
        validate_frames(episode.frames, location)
        require_plausible_stored_episode(episode, location)
        accumulator.add_episode(episode)
    for key, count in accumulator.get_summary().items():  # no hash covers the summary
        if (recorded := store.summary.get(key)) != count:
            cause = f"zarr.json gives {recorded} {key}, not {count}"
            raise FormatError(f"{store.path}: {cause}; {store.recovery_hint}")
