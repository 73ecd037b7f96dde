"""What every Python process under the executor does at start. It imports next to nothing."""

from __future__ import annotations

import atexit
import os
import sys

TYPE_CHECKING = False  # Importing typing would slow every Python process down.
if TYPE_CHECKING:
    from typing import Any, Callable

HOME = os.path.dirname(os.path.abspath(__file__))
WORKER_VARIABLE = "SPARK_GPU_GUARD_WORKER"


def worker_id() -> str:
    """The process id of the worker that this process is, or descends from."""
    return os.environ.get(WORKER_VARIABLE) or str(os.getpid())


def watched() -> list[str]:
    """That worker's processes that have started CUDA, by the names of their files."""
    prefix = worker_id() + "."
    try:
        return [name for name in os.listdir(HOME + "/watched") if name.startswith(prefix)]
    except OSError:
        return []


def tell_executor(kind: str, text: str) -> None:
    name = f"{worker_id()}.{os.getpid()}.{kind}"
    try:
        with open(f"{HOME}/inbox/.{name}", "w", encoding="utf-8", errors="replace") as out:
            out.write(text)
        os.rename(f"{HOME}/inbox/.{name}", f"{HOME}/inbox/{name}")
    except OSError as error:
        print(f"spark-gpu-guard could not reach its executor: {error}", file=sys.stderr)


def quietly(module: str, function: str, *arguments: object) -> None:
    """The plugin's own faults harm no task."""
    try:
        getattr(__import__(module), function)(*arguments)
    except Exception as error:
        tell_executor("unprobed", f"{type(error).__name__}: {error}")


class AfterImport:
    """Looks, at each import, whether a module has come. It finds nothing and wraps no loader."""

    waiting = {"pyspark.taskcontext": "follow_tasks", "xgboost.collective": "keep_tracker"}

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        for awaited, hook in list(self.waiting.items()):
            module = sys.modules.get(awaited)
            ready = module and not getattr(module.__spec__, "_initializing", False)
            if ready and self.waiting.pop(awaited, None):
                quietly("gpu_guard_hooks", hook, module)


FINDER = AfterImport()


def before_exit() -> None:
    """A process is probed before it ends, since what it computed may be in use."""
    try:
        with open("/proc/self/maps", "rb") as maps:
            has_cuda = b"/libcuda.so" in maps.read()
    except OSError:
        return
    if has_cuda:
        quietly("gpu_guard_probe", "leave")
    if "pyspark.taskcontext" in FINDER.waiting and "pyspark.serializers" in sys.modules:
        tell_executor("unprobed", "another import hook hides the plugin's")


def before_kill() -> None:
    """So is one that is about to be killed, as a pool's are once they have answered."""
    if watched():
        quietly("gpu_guard_probe", "ask_all")


def precede(name: str, check: Callable[[], None]) -> None:
    call = getattr(os, name)

    def checked(*arguments: Any, **named: Any) -> Any:
        check()
        return call(*arguments, **named)

    # Pickles name it by its module, as they did the function that it stands for.
    checked.__name__ = checked.__qualname__ = name
    checked.__module__ = call.__module__
    setattr(os, name, checked)
    setattr(sys.modules[call.__module__], name, checked)


def answer_for_stacks() -> None:
    """The executor asks with two signals, which a process without a handler would ignore."""
    path = f"{HOME}/workers/{worker_id()}.stacks"
    signals, faulthandler = __import__("_signal"), __import__("faulthandler")
    try:
        stacks = os.open(path, os.O_WRONLY | os.O_APPEND)
    except OSError:
        return  # Stalls are not watched, or the worker has gone.
    signals.signal(signals.SIGURG, lambda _, frame: quietly("gpu_guard_stacks", "report", frame))
    signals.siginterrupt(signals.SIGURG, False)
    faulthandler.register(signals.SIGWINCH, stacks, all_threads=True, chain=True)


def start() -> None:
    os.environ["SPARK_GPU_GUARD_HOME"] = HOME
    # The CUDA driver loads this as it starts. A profiler's own is left in place.
    os.environ.setdefault("CUDA_INJECTION64_PATH", HOME + "/libgpuguard.so")
    sys.meta_path.insert(0, FINDER)
    atexit.register(before_exit)
    precede("_exit", before_exit)
    precede("kill", before_kill)
    precede("killpg", before_kill)
    if WORKER_VARIABLE in os.environ:
        answer_for_stacks()
