"""What every Python process under the executor does at start. It imports next to nothing."""

from __future__ import annotations

import _thread
import atexit
import os
import sys
import time

TYPE_CHECKING = False  # Importing typing would slow every Python process down.
if TYPE_CHECKING:
    from typing import Any, Callable

HOME = os.path.dirname(os.path.abspath(__file__))
WORKER_VARIABLE = "SPARK_GPU_GUARD_WORKER"
FAMILY_VARIABLE = "SPARK_GPU_GUARD_FAMILY"


def worker_id() -> str:
    """The process id of the worker that this process is, or descends from."""
    return os.environ.get(WORKER_VARIABLE) or str(os.getpid())


def family_id() -> str:
    """The same, but a child of map_batches and its descendants are a family of their own."""
    return os.environ.get(FAMILY_VARIABLE) or worker_id()


def watched() -> list[str]:
    """That family's processes that have started CUDA, by the names of their files."""
    prefix = family_id() + "."
    try:
        return [name for name in os.listdir(HOME + "/watched") if name.startswith(prefix)]
    except OSError:
        return []


def tell_executor(kind: str, text: str) -> str:
    """Returns the message's file, which the executor removes when it has read it."""
    name = f"{family_id()}.{os.getpid()}.{kind}"
    try:
        with open(f"{HOME}/inbox/.{name}", "w", encoding="utf-8", errors="replace") as out:
            out.write(text)
        os.rename(f"{HOME}/inbox/.{name}", f"{HOME}/inbox/{name}")
    except OSError as error:
        print(f"spark-gpu-guard could not reach its executor: {error}", file=sys.stderr)
    return f"{HOME}/inbox/{name}"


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


# What a worker does when its main thread has waited for a child that failed.
after_waiting: list[Callable[[], None]] = []
MAIN_THREAD = _thread.get_ident()


def precede(name: str, check: Callable[[], None]) -> None:
    call = getattr(os, name)

    def checked(*arguments: Any, **named: Any) -> Any:
        check()
        return call(*arguments, **named)

    replace(name, checked)


def follow_waits() -> None:
    waitpid, system = os.waitpid, os.system
    hooks, main, ident = after_waiting, MAIN_THREAD, _thread.get_ident  # Also usable at exit.

    def waited() -> None:
        for hook in hooks if ident() == main else ():
            hook()

    def followed_waitpid(pid: int, options: int) -> tuple[int, int]:
        child, status = waitpid(pid, options)
        if status and hooks and (not options & os.WNOHANG or is_inside_a_wait()):
            waited()
        return child, status

    def followed_system(command: str) -> int:
        status = system(command)
        if status:
            waited()
        return status

    replace("waitpid", followed_waitpid)
    replace("system", followed_system)


def is_inside_a_wait() -> bool:
    """A wait with a time-out polls. Asking whether a child is alive is no wait."""
    frames = __import__("traceback").walk_stack(sys._getframe())
    return any(frame.f_code.co_name in ("wait", "join") for frame, _ in frames)


def replace(name: str, function: Callable[..., Any]) -> None:
    # Pickles name it by its module, as they did the function that it stands for.
    function.__name__ = function.__qualname__ = name
    function.__module__ = getattr(os, name).__module__
    setattr(os, name, function)
    setattr(sys.modules[function.__module__], name, function)


def answer_for_stacks() -> None:
    """A thread answers the stall watch. The executor signals only a process that it is ending."""
    signals, faulthandler = __import__("_signal"), __import__("faulthandler")
    try:
        stacks = os.open(f"{HOME}/workers/{worker_id()}.stacks", os.O_WRONLY | os.O_APPEND)
    except OSError:
        return  # Stalls are not watched, or the worker has gone.
    faulthandler.register(signals.SIGWINCH, stacks, all_threads=True, chain=True)
    answering = [True]

    def start_thread() -> None:
        # Not through the threading module, so that the job's own code never sees it.
        _thread.start_new_thread(await_questions, (_thread.get_ident(),))

    def after_fork() -> None:
        if answering and gpu_is_in_use():
            start_thread()
        elif answering:
            answering.clear()
            faulthandler.unregister(signals.SIGWINCH)
            os.close(stacks)

    start_thread()
    os.register_at_fork(after_in_child=after_fork)


def await_questions(main_thread: int) -> None:
    signals = __import__("_signal")
    signals.pthread_sigmask(signals.SIG_BLOCK, range(1, 32))
    question = f"{HOME}/workers/{worker_id()}.{os.getpid()}.ask"
    while True:
        time.sleep(0.1)
        try:
            os.remove(question)
        except OSError:
            continue
        quietly("gpu_guard_stacks", "report", main_thread)


def gpu_is_in_use() -> bool:
    return os.path.exists(HOME + "/gpu-in-use")


def start() -> None:
    os.environ["SPARK_GPU_GUARD_HOME"] = HOME
    # The CUDA driver loads this as it starts. A profiler's own is left in place.
    os.environ.setdefault("CUDA_INJECTION64_PATH", HOME + "/libgpuguard.so")
    sys.meta_path.insert(0, FINDER)
    atexit.register(before_exit)
    precede("_exit", before_exit)
    precede("kill", before_kill)
    precede("killpg", before_kill)
    follow_waits()
    if WORKER_VARIABLE in os.environ and gpu_is_in_use():
        answer_for_stacks()
