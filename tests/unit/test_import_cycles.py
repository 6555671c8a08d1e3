"""import-linter checks the layers of packages. This checks the modules inside them."""

from graphlib import TopologicalSorter

import grimp


def test_no_modules_form_an_import_cycle():
    graph = grimp.build_graph("offmain", exclude_type_checking_imports=False, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len([*TopologicalSorter(imports).static_order()]) == len(imports) > 100
