"""Workloads that are made of independent choices. The rows' code runs in the workers."""

import collections
import concurrent.futures
import contextlib
import fcntl
import itertools
import os
import pathlib
import socket
import subprocess
import threading
import time

import simulated

ROWS = 120
NULL, GARBAGE = -1, -1000
CALLS = ("plainly", "in foreachBatch", "beside another action")
CHOICES = {
    "where": ("worker", "pool", "jvm", "child", "server"),
    "shares": ("nothing", "file lock", "future with a time-out"),
    "on_error": ("raises", "ignores", "writes NULL", "falls back"),
    "sink": ("collect", "parquet", "foreachPartition", "mapPartitions and count"),
    "call": CALLS,
    # The neighbour runs the same code. In the last, the job itself uses no GPU.
    "fault": ("own", "neighbour's", "neighbour's, CPU only"),
}
Choices = collections.namedtuple("Choices", CHOICES, defaults=[v[0] for v in CHOICES.values()])


def random_choices(chance):
    return Choices(*map(chance.choice, CHOICES.values()))


def covering_every_pair(chance):
    def pairs(choices):
        return set(itertools.combinations(choices, 2))

    missing = set().union(*map(pairs, itertools.product(*CHOICES.values())))
    while missing:
        tries = [random_choices(chance) for _ in range(200)]
        best = max(tries, key=lambda choices: len(pairs(choices) & missing))
        if pairs(best) & missing:
            yield best
        missing -= pairs(best)


def ask(write, read, value, faults):
    """None if the program says ERROR or nothing."""
    with contextlib.suppress(OSError, ValueError):
        write(f"{value} {700 * faults}\n".encode())
        return int(read())


def in_a_child(value, faults, _):
    command = [simulated.echo_program(), "0"]
    with subprocess.Popen(command, stdin=-1, stdout=-1, bufsize=0) as child:
        return ask(child.stdin.write, child.stdout.readline, value, faults)


def in_the_server(value, faults, mark):
    """One for each executor, under a restart loop that is nobody's child."""
    port = pathlib.Path(f"{mark}.port{simulated.parent_of(os.getppid())}")
    if simulated.first(f"{port}.started"):
        port.touch()
        loop = 'while [ -e "$2" ] && [ ! -e "$3" ]; do "$0" "$@"; done'
        server = [simulated.echo_program(), "0", port, mark + ".done"]
        subprocess.run(["setsid", "-f", "sh", "-c", loop, *server])
    while not (port.exists() and port.read_text()):
        time.sleep(0.005)
    with contextlib.suppress(OSError), socket.create_connection(
        ("127.0.0.1", port.read_text().strip())
    ) as link:
        return ask(link.sendall, lambda: link.recv(32), value, faults)


def in_this_process(value, faults, _):
    if faults:
        simulated.kill()
    return None if simulated.driver().cuCtxSynchronize() else value


def step(choices, mark, value, faults):
    compute = {"child": in_a_child, "server": in_the_server}.get(choices.where, in_this_process)
    with open(mark + ".lock", "w") as lock:
        if choices.shares == "file lock":
            fcntl.lockf(lock, fcntl.LOCK_EX)
        if choices.where == "pool" or choices.shares.startswith("future"):
            call = concurrent.futures.ThreadPoolExecutor(1).submit(compute, value, faults, mark)
            try:
                result = call.result(2 if choices.shares.startswith("future") else None)
            except concurrent.futures.TimeoutError:
                return NULL
        else:
            result = compute(value, faults, mark)
    if result is None and choices.on_error == "raises":
        raise RuntimeError("simulated CUDA error")
    on_error = {"ignores": GARBAGE, "writes NULL": NULL, "falls back": value}
    return on_error.get(choices.on_error) if result is None else result


def rows(spark, choices, mark, count=ROWS, partitions=3, faults_at=None, uses_gpu=True):
    """A GPU step in the JVM feeds the Python, on Spark 3 from a thread of its own."""
    from pyspark.sql import functions

    def each(value):
        time.sleep(0.015)
        if value % 40 == 5:
            simulated.first(mark + ".at work")
        if not uses_gpu or choices.where == "jvm":
            return value
        return step(choices, mark, value, value == faults_at and simulated.first(mark + ".fault"))

    numbers = spark.range(0, count, 1, partitions)
    if uses_gpu and choices.where == "jvm":
        fault = f"if(id = {-1 if faults_at is None else faults_at}, '{mark}.fault', '')"
        numbers = numbers.selectExpr(f"on_gpu(id, {fault}) as id")
    if choices.sink in ("collect", "parquet"):
        return numbers.select(functions.udf(each, "long")("id").alias("id"))
    return numbers.rdd.map(lambda row: each(row.id))


def write(spark, rows, sink, mark):
    """Returns what is read back. A file that tasks append to stands for an outside system."""

    def send(values):
        with open(mark + ".sent", "a", buffering=1) as out:
            for value in values:
                print(value, file=out)
        return []

    if sink == "collect":
        return [row.id for row in rows.collect()]
    if sink == "parquet":
        rows.write.parquet(mark + ".table")
        return [row.id for row in spark.read.parquet(mark + ".table").collect()]
    rows.foreachPartition(send) if sink == "foreachPartition" else rows.mapPartitions(send).count()
    return list(map(int, pathlib.Path(mark + ".sent").read_text().split()))


def call(how, spark, mark, action):
    from pyspark.traceback_utils import SCCallSiteSync

    results = []
    if how == "in foreachBatch":
        os.makedirs(mark + ".input")
        pathlib.Path(mark + ".input/one").write_text("batch")
        stream = spark.readStream.text(mark + ".input").writeStream.trigger(availableNow=True)
        stream.foreachBatch(lambda *_: results.append(action())).start().awaitTermination()
        return results[0]
    if how == "plainly":
        return action()
    # All that PySpark's collect() does to other threads, with no task that needs a slot.
    inside, done = threading.Event(), threading.Event()

    def collect():
        with SCCallSiteSync(spark.sparkContext):
            inside.set()
            done.wait()

    threading.Thread(target=collect).start()
    inside.wait()
    try:
        return action()
    finally:
        done.set()
