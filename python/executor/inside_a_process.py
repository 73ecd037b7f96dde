"""What the shim runs inside a Python process that has started CUDA. python.c calls these functions.

It is read by its path, so it works in any Python, and it imports none of the plugin's modules.
"""

import os
import sys

MAX_FRAMES = 40


def leave_detail(serial: int, text: str) -> None:
    try:
        path = os.path.join(os.environ["SPARK_GPU_GUARD_HOME"], str(serial) + ".detail")
        with open(path, "w", encoding="utf-8", errors="replace") as file:
            file.write(text)
    except OSError:
        return  # Nothing depends on it.


def describe_the_call(serial: int) -> None:
    """Runs inside a CUDA call that is being held."""
    __import__("gc").disable()  # A finaliser could call CUDA.
    # The first two frames are this function and this file.
    frames = list(reversed(__import__("traceback").extract_stack()))[2:][:MAX_FRAMES]
    lines = ['File "{}", line {}, in {}: {}'.format(*frame) for frame in frames]  # noqa: UP032
    pyspark = sys.modules.get("pyspark")
    task = pyspark.TaskContext.get() if pyspark else None
    stack = "\n".join(["The failing call (most recent call first)", *lines])
    detail = {
        "taskId": task.taskAttemptId() if task else None,
        "exception": {"type": "FailedCudaCall", "message": "", "stack": stack},
    }
    leave_detail(serial, __import__("json").dumps(detail))


def show_stacks(serial: int) -> None:
    """The first line changes whenever a thread other than the main one has run. The stacks follow.

    It reads no variable, since reading a frame's variables changes them.
    """
    time, threading = sys.modules["time"], sys.modules.get("threading")
    threads = sys._current_frames()
    del threads[sys.modules["_thread"].get_ident()]
    main = threading.main_thread().ident if threading else None
    moves, text = [], ""
    for thread, top in sorted(threads.items(), key=lambda item: item[0] != main):
        if threading and thread != main and thread in sys._current_frames():
            moves.append(time.clock_gettime(time.pthread_getcpuclockid(thread)))
        text += "Thread (most recent call first):\n"
        frame, depth = top, 0
        while depth < MAX_FRAMES / 3:
            code = frame.f_code
            text += '  File "{}", line {} in {}\n'.format(  # noqa: UP032
                code.co_filename, frame.f_lineno, code.co_name
            )
            if not frame.f_back:
                break
            frame, depth = frame.f_back, depth + 1
    leave_detail(serial, str(moves) + "\n" + text + "\n")


def probe_before_exit(_: int) -> None:
    """Only under a driver with no error log. os._exit stays a built-in function."""
    ctypes, posix = __import__("ctypes"), sys.modules["posix"]
    shim = ctypes.CDLL(os.environ["SPARK_GPU_GUARD_HOME"] + "/libgpuguard.so")
    __import__("atexit").register(shim.watcher_leave)
    wrap = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object, ctypes.py_object)
    os._exit = posix._exit = wrap(("python_wrap_exit", shim))(posix, posix._exit)  # type: ignore[attr-defined]
