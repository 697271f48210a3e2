import ast
import subprocess
import sys

from tests.conftest import ROOT

LAYERS = [
    "errors",
    "files",
    "parallel",
    "tables",
    "pages",
    "settings",
    "heads",
    "geometry",
    "metrics",
    "audio",
    "features",
    "models",
    "runs",
    "tracking",
    "corpus",
    "training",
    "scoring",
    "evaluation",
    "live",
    "cli",
    "__main__",
    "__init__",
]


def test_imports_point_up_the_list_of_layers():
    for path in (ROOT / "sloclas_jax").rglob("*.py"):
        layer = path.relative_to(ROOT / "sloclas_jax").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("sloclas_jax"):
                for used in node.module.split(".")[1:2] or [name.name for name in node.names]:
                    assert LAYERS.index(used) <= LAYERS.index(layer), f"{path} imports {used}"


def test_kernels_and_the_loop_import_without_io_libraries():
    absent = [
        "soundfile",
        "soxr",
        "tensorflow_datasets",
        "tensorflow",
        "apache_beam",
        "tensorboardX",
    ]
    modules = [
        "audio.resampling",
        "features.stack",
        "models.slcnet",
        "tracking.localiser",
        "tracking.frames",
        "training.loop",
    ]
    code = f"import sys; sys.modules.update(dict.fromkeys({absent}))\n"
    code += "".join(f"import sloclas_jax.{module}\n" for module in modules)
    subprocess.run([sys.executable, "-c", code], check=True)
