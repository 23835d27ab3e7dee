import ast
import graphlib
from pathlib import Path

import pylod

PACKAGE = Path(pylod.__file__).parent


def test_no_files_import_each_other_in_a_loop():
    """Imports inside functions and for type checkers count too."""
    imports = {}
    for file in PACKAGE.rglob("*.py"):
        module = ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts)
        nodes = [
            n for n in ast.walk(ast.parse(file.read_text("utf-8"))) if type(n) is ast.ImportFrom
        ]
        imports[module] = {node.module for node in nodes}
        imports[module] |= {f"{node.module}.{name.name}" for node in nodes for name in node.names}
    assert "pylod.mixture.fit" in imports["pylod.labels.base"]
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) > len(imports)
