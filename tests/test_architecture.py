import ast
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "speechtools"
MODULES = sorted(set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py", PACKAGE / "__main__.py"})
ARRAY_LAYERS = {"frontend", "models", "evaluation", "networks"}
ALLOWED_LAYERS = {
    "cli": {"cli", "workflows", "io", "plots"},
    "workflows": {"workflows", "io", "plots", *ARRAY_LAYERS},
    "plots": {"plots", "io", *ARRAY_LAYERS},
    "io": {"io"},
    "evaluation": {"evaluation", "models"},
    "models": {"models", "networks"},
    "frontend": {"frontend", "networks"},
    "networks": {"networks"},
}
# A workflow package may import only itself and the packages of earlier tiers.
WORKFLOW_TIERS = (
    ("parallel", "progress"),
    ("corpus", "training", "scores"),
    ("extraction", "audio", "classification"),
    ("archives", "phonetics", "prediction"),
    ("verification",),
    ("forensics",),
)
MAX_MODULES_PER_DIRECTORY = 15


def find_imports(path):
    """Each imported name, as a tuple of its dotted parts."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (tuple(alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ((*node.module.split("."), alias.name) for alias in node.names)


def get_module_parts(path):
    return path.relative_to(PACKAGE).with_suffix("").parts


def test_imports_follow_the_layer_order():
    violations = []
    for path in MODULES:
        layer = get_module_parts(path)[0]
        for name in find_imports(path):
            library, imported_layer, *_ = *name, ""
            is_upward = imported_layer in ALLOWED_LAYERS and imported_layer not in ALLOWED_LAYERS.get(layer, ())
            if (
                (library == "speechtools" and is_upward)
                or (layer in ARRAY_LAYERS and library in ("h5py", "pathlib", "soundfile"))
                or (library == "click" and layer != "cli")
                or library in ("pickle", "torch")
            ):
                violations.append(f"{path.relative_to(PACKAGE)} imports {'.'.join(name)}")
    assert not violations


def test_workflow_imports_follow_the_tier_order():
    tiers = {package: tier for tier, packages in enumerate(WORKFLOW_TIERS) for package in packages}
    violations = []
    for path in PACKAGE.glob("workflows/*/*.py"):
        package = path.parent.name
        for name in find_imports(path):
            if name[:2] == ("speechtools", "workflows") and name[2] != package and tiers[name[2]] >= tiers[package]:
                violations.append(f"{path.relative_to(PACKAGE)} imports {'.'.join(name)}")
    assert not violations


def test_subpackages_have_no_import_cycle():
    graph = {}
    for path in MODULES:
        package = get_module_parts(path)[:2]
        graph.setdefault(package, set()).update(
            name[1:3] for name in find_imports(path) if name[0] == "speechtools" and name[1:3] != package
        )
    assert set(TopologicalSorter(graph).static_order()) >= set(graph)


def test_directories_stay_small():
    counts = Counter(path.parent for path in MODULES if path.stem != "__init__")
    assert {directory for directory, count in counts.items() if count > MAX_MODULES_PER_DIRECTORY} == set()
