"""Python runs this at start, because the executor has put this directory on PYTHONPATH.

It loads nothing until PySpark is imported, and then hands its modules to gpu_guard_hooks.
"""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys

TYPE_CHECKING = False  # Importing typing would slow every Python process down.
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType

HERE = os.path.dirname(os.path.abspath(__file__))


class AfterImport:
    """A finder that finds nothing itself, and patches some modules once they have run."""

    def __init__(self) -> None:
        self.awaited = {
            "pyspark.serializers",
            "pyspark.taskcontext",
            "pyspark.sql.pandas.serializers",
        }

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self.awaited:
            return None
        self.awaited.remove(name)
        spec = importlib.util.find_spec(name)
        if spec is not None:
            spec.loader = ThenPatch(spec)  # type: ignore[assignment]
        return spec


class ThenPatch:
    """Stands in for a module's loader, for one import."""

    def __init__(self, spec: ModuleSpec) -> None:
        self.spec = spec
        self.loader = spec.loader

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self.spec.loader = self.loader
        # A zip file's loader has no exec_module before Python 3.10.
        exec(self.loader.get_code(module.__name__), module.__dict__)  # type: ignore[union-attr]
        try:
            importlib.import_module("gpu_guard_hooks").patch(module, tell_executor)
        except Exception as error:
            tell_executor("unprobed", f"{type(error).__name__}: {error}")


def tell_executor(kind: str, text: str) -> None:
    draft = os.path.join(HERE, "inbox", f".{os.getpid()}")
    try:
        with open(draft, "w", encoding="utf-8") as out:
            out.write(text)
        os.rename(draft, os.path.join(HERE, "inbox", f"{os.getpid()}.{kind}"))
    except OSError as error:
        print(f"spark-gpu-guard could not reach its executor: {error}", file=sys.stderr)


def run_the_next_sitecustomize() -> None:
    """The one that this hides, such as Debian's or the user's own."""
    ours = sys.modules.pop(__name__)
    place = sys.path.index(HERE)
    sys.path[:] = [entry for entry in sys.path if entry != HERE]
    try:
        if importlib.util.find_spec(__name__):
            importlib.import_module(__name__)
    finally:
        sys.path.insert(place, HERE)
        sys.modules.setdefault(__name__, ours)


sys.meta_path.insert(0, AfterImport())
run_the_next_sitecustomize()
