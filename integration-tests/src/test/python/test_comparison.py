"""Runs the same Python workloads on stock Spark and with the plugin, and compares the results."""

import concurrent.futures
import ctypes
import multiprocessing
import os
import pathlib
import random
import signal
import threading
import time
import uuid

import pandas as pd
import simulated
from harness import SPARK, OnCluster
from pyspark.sql import functions

FAULTS = int(os.environ.get("FAULTS", 2))
SEED = int(os.environ.get("SEED", 1))
ROWS = 40


def numbers(spark):
    return spark.range(0, ROWS, 1, 2)


def by_rdd(work):
    return lambda spark, gpu: (
        spark.sparkContext.range(0, ROWS, 1, 2).mapPartitions(lambda v: work(v, gpu)).collect()
    )


def column(make):
    return lambda spark, gpu: [row[0] for row in make(spark, gpu).collect()]


def udtf(spark, gpu):
    class Each:
        def eval(self, value):
            yield (gpu(value),)

    spark.udtf.register("each", functions.udtf(Each, returnType="out long"))
    return spark.sql(f"select out from range(0, {ROWS}, 1, 2), lateral each(id)")


def pandas_for_seconds():
    deadline = time.monotonic() + 3
    while time.monotonic() < deadline:
        pd.DataFrame({"a": range(50), "b": range(50)}).groupby("a").agg({"b": "sum"}).describe()


def thread_pool(values, gpu):
    """Only one signal in seventy crashes such a worker, so any signal counts as a failure."""
    heard, wakeup = os.pipe2(os.O_NONBLOCK)
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        signal.set_wakeup_fd(wakeup)
        pool.submit(pandas_for_seconds).result()
        signal.set_wakeup_fd(-1)
        os.close(wakeup)
        with open(heard, "rb") as signals:
            assert not signals.read()
        return list(pool.map(gpu, values))


def process_pool(values, gpu):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return [gpu(value) for value in pool.map(abs, values)]


def native_wait(values, gpu):
    if ctypes.CDLL(None, use_errno=True).poll(None, 0, 3000):
        raise OSError(ctypes.get_errno(), "poll")
    return map(gpu, values)


WORKLOADS = {
    "rdd": by_rdd(lambda values, gpu: map(gpu, values)),
    "udf": column(lambda spark, gpu: numbers(spark).select(functions.udf(gpu, "long")("id"))),
    "pandas_udf": column(
        lambda spark, gpu: numbers(spark).select(
            functions.pandas_udf(lambda values: values.map(gpu), "long")("id")
        )
    ),
    "map_in_pandas": column(
        lambda spark, gpu: numbers(spark).mapInPandas(
            lambda frames: (f.assign(id=f.id.map(gpu)) for f in frames), "id long"
        )
    ),
    "apply_in_pandas": column(
        lambda spark, gpu: (
            numbers(spark)
            .groupBy("id")
            .applyInPandas(lambda f: f.assign(id=f.id.map(gpu)), "id long")
        )
    ),
    "thread_pool": by_rdd(thread_pool),
    "process_pool": by_rdd(process_pool),
    "native_wait": by_rdd(native_wait),
    "division_by_zero": by_rdd(lambda values, gpu: [gpu(v) + 0 // (v - 7) for v in values]),
    **({"udtf": column(udtf)} if SPARK >= (3, 5) else {}),
}


def scenarios():
    """Each workload with healthy GPUs, some without one, and then seeded faults."""
    chance = random.Random(SEED)
    every = [(name, "healthy", None) for name in WORKLOADS]
    every += [(name, "no gpu", None) for name in ("rdd", "pandas_udf")]
    conditions = ["own fault", "neighbour's fault", "neighbour's bug"]
    for fault in range(FAULTS + 1):
        condition = conditions[fault % 2 if fault < FAULTS else 2]
        every.append((chance.choice(list(WORKLOADS)), condition, chance.randrange(ROWS)))
    return every


def computing(mark, condition, bad_row):
    def gpu(value):
        if condition == "own fault" and value == bad_row and simulated.first(mark):
            simulated.kill()
        return value if condition == "no gpu" else simulated.compute(value)

    return gpu


class Comparison(OnCluster):
    # The timers are scaled down, so that the stall watch really looks at the slow tasks.
    settings = {"spark.gpuGuard.stall.timeout": "1s", "spark.gpuGuard.watchdog.interval": "50ms"}

    def outcome(self, name, condition, bad_row):
        mark = str(pathlib.Path(self.directory, str(uuid.uuid4())))
        neighbour = threading.Thread(target=self.neighbour, args=(mark, condition))
        neighbour.start()
        try:
            return sorted(WORKLOADS[name](self.spark, computing(mark, condition, bad_row)))
        except Exception as error:
            return "ZeroDivisionError" if "ZeroDivisionError" in str(error) else str(error)
        finally:
            neighbour.join()

    def neighbour(self, mark, condition):
        if condition.startswith("neighbour"):
            gpu = computing(mark, "own fault" if "fault" in condition else "healthy", 0)
            try:
                self.sc.range(0, 1, 1, 1).map(lambda v: gpu(v) // ("bug" not in condition)).sum()
            except Exception as error:
                assert "ZeroDivisionError" in str(error)

    def test_data_and_errors_are_the_same(self):
        guarded = [self.outcome(*scenario) for scenario in scenarios()]
        crashes = [i for i in self.incidents() if i.get("cudaCode") != 700]
        self.assertEqual(crashes, [], "only a dead context makes an incident")
        self.spark.stop()
        self.start_application({"spark.plugins": ""})
        for scenario, result in zip(scenarios(), guarded):
            with self.subTest(scenario):
                self.assertEqual(result, self.outcome(*scenario))
                right = "ZeroDivisionError" if "zero" in scenario[0] else list(range(ROWS))
                self.assertEqual(result, right)
