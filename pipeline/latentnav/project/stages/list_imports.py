"""Record the names of the imported stores that params.yaml lists."""

from latentnav.data.manifest import write_import_names
from latentnav.project.stages.context import StageContext


def run(context: StageContext) -> None:
    write_import_names(context.params.imported)
