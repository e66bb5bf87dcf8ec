"""What the import contracts in pyproject.toml cannot say."""

import ast
from graphlib import TopologicalSorter

import grimp

from mincontext_core.artifacts.contents import reproduce_script
from tests.support.programs import ROOT

PACKAGES = ("mincontext", "mincontext_core", "mincontext_importers", "mincontext_exporters")


def test_no_files_import_each_other_in_a_circle():
    graph = grimp.build_graph(*PACKAGES, cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert set(TopologicalSorter(imports).static_order()) == graph.modules  # Or raises the cycle.


def test_the_modules_of_reproduce_py_are_marked_and_no_others():
    script = reproduce_script()
    for file in (ROOT / "mincontext_core").rglob("*.py"):
        source = file.read_text()
        is_pasted = f"# --- {ast.get_docstring(ast.parse(source))}\n" in script
        assert is_pasted == ("\n# Part of reproduce.py:" in source), file
