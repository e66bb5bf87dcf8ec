"""What the import contracts in pyproject.toml cannot say."""

from graphlib import TopologicalSorter

import grimp

PACKAGES = ("mincontext", "mincontext_core", "mincontext_importers", "mincontext_exporters")


def test_no_files_import_each_other_in_a_circle():
    graph = grimp.build_graph(*PACKAGES, cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert set(TopologicalSorter(imports).static_order()) == graph.modules  # Or raises the cycle.
