"""The package's modules import each other in one direction, also from inside functions."""

import ast
import graphlib

import pytest
from support import ROOT


def imports_of(folder):
    files = {
        ".".join(file.relative_to(folder.parent).with_suffix("").parts): file
        for file in folder.rglob("*.py")
        if file.stem != "__init__"
    }

    def named(node):
        if isinstance(node, ast.ImportFrom):
            assert not node.level
            return [node.module, *(f"{node.module}.{each.name}" for each in node.names)]
        return [each.name for each in node.names] if isinstance(node, ast.Import) else []

    return {
        module: {name for node in ast.walk(ast.parse(file.read_text())) for name in named(node)}
        & files.keys()
        for module, file in files.items()
    }


def test_no_modules_import_each_other_in_a_circle():
    graph = imports_of(ROOT / "python/ckpt")
    assert "ckpt._frameworks._dtensor" in graph["ckpt._frameworks._torch"]
    graphlib.TopologicalSorter(graph).prepare()


def test_a_circle_through_a_function_would_be_found(tmp_path):
    (folder := tmp_path / "p").mkdir()
    (folder / "a.py").write_text("from p.b import f")
    (folder / "b.py").write_text("def f():\n    from p import a")
    with pytest.raises(graphlib.CycleError):
        graphlib.TopologicalSorter(imports_of(folder)).prepare()
