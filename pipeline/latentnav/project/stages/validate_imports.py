"""Check one imported store's hashes and physical plausibility, and record its hash."""

from latentnav.data.manifest import find_imported_store, write_import_record
from latentnav.data.plausibility import require_plausible_stored_episode
from latentnav.data.store import Store
from latentnav.project.stages.context import StageContext


def run(context: StageContext) -> None:
    store = Store(find_imported_store(context.item))
    for index, episode in enumerate(store.iter_episodes()):
        require_plausible_stored_episode(episode, f"{store.path}: episode {index}")
    write_import_record(context.item)
