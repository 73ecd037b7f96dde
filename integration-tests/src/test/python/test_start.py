"""The plugin's sitecustomize, beside whatever else runs when a Python starts."""

import os
import pathlib
import subprocess
import sys
import unittest

import simulated
from harness import SPARK, OnCluster

# It comes first, and has the remaining finders find each module before it wraps the loader.
WRAPPING = """
import importlib.util, os, sys

class Loader:
    def __init__(self, real): self.real = real
    def create_module(self, spec): return None
    def __getattr__(self, name): return getattr(self.real, name)
    def exec_module(self, module):
        self.real.exec_module(module)
        os.environ["OTHER_HOOK"] = "ran"

class Finder:
    busy = False
    def find_spec(self, name, path, target=None):
        if name in ("pyspark.serializers", "pyspark.taskcontext") and not self.busy:
            self.busy = True
            spec = importlib.util.find_spec(name)
            self.busy = False
            spec.loader = Loader(spec.loader)
            return spec

sys.meta_path.insert(0, Finder())
"""
WRAPT = """
import os, wrapt
hook = lambda _: os.environ.update(OTHER_HOOK="ran")
wrapt.register_post_import_hook(hook, "pyspark.serializers")
"""


class BesideAnotherHook:
    @classmethod
    def more_settings(cls):
        site = cls.directory / "lib/python{}.{}/site-packages".format(*sys.version_info)
        site.mkdir(parents=True)
        (site / f"{cls.module}.py").write_text(cls.hook)
        if cls.module != "sitecustomize":
            (site / "other.pth").write_text(f"import {cls.module}\n")
        return {"spark.executorEnv.PYTHONUSERBASE": str(cls.directory)}

    def test_both_hooks_run(self):
        mark = self.mark
        rows = self.sc.range(0, 2, 1, 1).map(
            lambda value: (simulated.swallowing(value, mark), os.environ.get("OTHER_HOOK"))
        )
        self.assertEqual(rows.collect(), [(0, "ran"), (1, "ran")])
        self.assert_one_worker_ended()


class FromAPthFile(BesideAnotherHook, OnCluster):
    module, hook = "other_hook", WRAPPING


class FromTheUsersSitecustomize(BesideAnotherHook, OnCluster):
    module, hook = "sitecustomize", WRAPPING


@unittest.skipIf(SPARK != (3, 5), "installed beside Spark 3.5 only")
class WithWrapt(BesideAnotherHook, OnCluster):
    module, hook = "sitecustomize", WRAPT

    def test_an_old_python_runs_as_without_the_plugin(self):
        own = pathlib.Path(self.mark)
        own.mkdir()
        (own / "sitecustomize.py").write_text("print('its own')")
        old = os.environ["OLD_PYTHON"]

        def run(_):
            environment = {**os.environ, "PYTHONPATH": f"{os.environ['PYTHONPATH']}:{own}"}
            code = "import sys; print(sys.version[:3])"
            return subprocess.check_output(
                [old, "-c", code], env=environment, stderr=subprocess.STDOUT, text=True
            )

        self.assertEqual(self.sc.range(0, 1, 1, 1).map(run).first(), "its own\n3.6\n")
