"""What tasks do to their simulated GPU. This module runs in the workers."""

import ctypes
import os
import sys

KILL, HANG, FAIL_INIT, STICKY_LINES = 1, 3, 9, 11  # As in workload_api.h.


def my_gpu():
    pyspark = sys.modules.get("pyspark")
    task = pyspark and pyspark.TaskContext.get()
    given = task and task.resources().get("gpu")
    return int(given.addresses[0]) if given else 0


def driver(device=None):
    """Loads the simulated driver, and makes the task's GPU current."""
    cuda = ctypes.CDLL(os.environ["SIMULATED_CUDA"])
    context = ctypes.c_void_p()
    cuda.cuInit(0)
    cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), my_gpu() if device is None else device)
    cuda.cuCtxSetCurrent(context)
    return cuda


def kill(code=700):
    driver().simulated_control(KILL, code)


def fail_to_start(code):
    cuda = ctypes.CDLL(os.environ["SIMULATED_CUDA"])
    cuda.simulated_control(FAIL_INIT, code)
    raise RuntimeError(f"CUDA did not start: {cuda.cuInit(0)}")


def compute(value):
    code = driver().cuCtxSynchronize()
    if code:
        raise RuntimeError(f"simulated CUDA error {code}, password=hunter2")
    return value


def first(mark):
    """True for the first caller in any process, whose id it keeps."""
    try:
        with open(mark, "x") as file:
            file.write(str(os.getpid()))
        return True
    except FileExistsError:
        return False


def swallowing(value, mark):
    """The first call kills its worker's context. Every call turns an error into a null."""
    if first(mark):
        kill()
    try:
        return compute(value)
    except RuntimeError:
        return None


def block_with_the_gil():
    """As a library does that waits in a collective. No signal ends it."""
    libc = ctypes.PyDLL(None)
    mutex = ctypes.create_string_buffer(64)
    libc.pthread_mutex_lock(mutex)
    libc.pthread_mutex_lock(mutex)


def parent_of(process):
    with open(f"/proc/{process}/stat") as stat:
        return int(stat.read().rpartition(")")[2].split()[1])


def echo_program():
    """See echo_program.c."""
    return os.path.join(os.path.dirname(os.environ["SIMULATED_CUDA"]), "echo_program")
