"""What the layers in pyproject.toml leave open: cycles among the modules of one layer."""

from graphlib import TopologicalSorter

import grimp


def test_no_modules_import_each_other_in_a_cycle_even_for_type_hints_or_inside_functions():
    graph = grimp.build_graph("treesmith", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert imports["treesmith.compiler.compiled"]
    TopologicalSorter(imports).prepare()  # raises an error that lists a cycle
