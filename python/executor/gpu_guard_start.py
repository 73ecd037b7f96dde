"""What every Python process under the executor does at start. It imports next to nothing."""

from __future__ import annotations

import os
import sys

HOME = os.path.dirname(os.path.abspath(__file__))
audits = False


def quietly(function: str, *arguments: object) -> None:
    """Runs a function of gpu_guard_hooks. The plugin's own faults harm no task."""
    try:
        getattr(__import__("gpu_guard_hooks"), function)(*arguments)
    except Exception as error:
        say_unhooked(f"{type(error).__name__}: {error}")


def say_unhooked(why: str) -> None:
    try:
        __import__("gpu_guard")._watcher.shim().python_note_unhooked(why.encode(errors="replace"))
    except Exception:
        print("spark-gpu-guard does not check this Python's results:", why, file=sys.stderr)


class AfterImport:
    """Looks, at each import, whether a module has come. It finds nothing and wraps no loader."""

    waiting = {"pyspark.taskcontext": "follow_tasks", "xgboost.collective": "keep_tracker"}

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        for awaited, hook in list(self.waiting.items()):
            module = sys.modules.get(awaited)
            ready = module and not getattr(module.__spec__, "_initializing", False)
            if ready and self.waiting.pop(awaited, None):
                quietly(hook, module)


def before_exit() -> None:
    if "pyspark.taskcontext" in AfterImport.waiting and "pyspark.serializers" in sys.modules:
        say_unhooked("another import hook hides the plugin's")


def probe_if_cuda_has_started() -> None:
    """Only where a profiler has taken the driver's hook, so that no watcher has started."""
    with open("/proc/self/maps", "rb") as maps:
        if b"/libcuda.so" in maps.read():
            quietly("probe_family", True)


def probe_before_kills() -> None:
    """With no error log, a child may have answered from a dead context just before it is killed."""

    def audit(event: str, _: object) -> None:
        if event in ("os.kill", "os.killpg"):
            quietly("probe_family", False)

    global audits
    if not audits and hasattr(sys, "addaudithook") and os.path.exists(HOME + "/no-log"):
        audits = True
        sys.addaudithook(audit)


def start() -> None:
    # An empty value is how a job leaves one child unwatched.
    if not os.environ.setdefault("SPARK_GPU_GUARD_HOME", HOME):
        return
    # The CUDA driver loads this as it starts. A profiler's own is left in place.
    if os.environ.get("CUDA_INJECTION64_PATH", "") in ("", "none"):
        os.environ["CUDA_INJECTION64_PATH"] = HOME + "/libgpuguard.so"
    if not os.environ["CUDA_INJECTION64_PATH"].endswith("/libgpuguard.so"):
        __import__("atexit").register(probe_if_cuda_has_started)
    probe_before_kills()
    # A worker's descendant never becomes a worker.
    if "SPARK_GPU_GUARD_FAMILY" not in os.environ:
        sys.meta_path.insert(0, AfterImport())
        __import__("atexit").register(before_exit)
