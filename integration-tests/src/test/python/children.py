"""Ways in which a task has a child process compute. This module runs in the workers."""

import multiprocessing
import os
import subprocess
import sys

import simulated

_engine = None


def in_a_pool(method, values, mark):
    """Leaving the block terminates the pool's processes."""
    with multiprocessing.get_context(method).Pool(1) as pool:
        return pool.starmap(simulated.swallowing, [(value, mark) for value in values])


def forked_pool(values, mark):
    return in_a_pool("fork", values, mark)


def spawned_pool(values, mark):
    return in_a_pool("spawn", values, mark)


def bare_fork(values, mark):
    """It answers and leaves by os._exit at once."""
    read, write = os.pipe()
    child = os.fork()
    if child == 0:
        os.write(write, repr([simulated.swallowing(value, mark) for value in values]).encode())
        os._exit(0)
    os.close(write)
    with open(read) as answer:
        results = eval(answer.read())
    os.waitpid(child, 0)
    return results


def grandchild(values, mark):
    """Through a shell, as a launcher would."""
    code = f"import simulated; print([simulated.swallowing(v, {mark!r}) for v in {values}])"
    return eval(subprocess.check_output(["sh", "-c", '"$0" -c "$1"; true', sys.executable, code]))


def engine(values, mark):
    """One child serves all of its worker's tasks."""
    global _engine
    if not _engine:
        code = "import sys, simulated\nfor line in sys.stdin: print(eval(line), flush=True)"
        _engine = subprocess.Popen(
            [sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
    print(f"[simulated.swallowing(v, {mark!r}) for v in {values}]", file=_engine.stdin, flush=True)
    return eval(_engine.stdout.readline())


WAYS = [forked_pool, spawned_pool, bare_fork, grandchild, engine]
