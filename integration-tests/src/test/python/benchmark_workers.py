"""What Python processes pay. Run by bin/check python 3.5 benchmark_workers."""

import os
import statistics
import subprocess
import sys
import timeit

import simulated
from harness import PLUGIN, OnCluster
from pyspark.sql.functions import udtf


class Cost(OnCluster):
    def in_a_worker(self, measure):
        return self.sc.parallelize([0], 1).map(lambda _: measure()).first()

    def test_one_check(self):
        def micros():
            verify = sys.modules["gpu_guard_hooks"].WORKER.verify
            return statistics.median(timeit.repeat(verify, number=2000, repeat=9)) / 2000 * 1e6

        without, with_one = self.in_a_worker(lambda: (micros(), simulated.driver() and micros()))
        print(
            f"\nOne check: {without:.1f} µs with no CUDA, {with_one:.1f} with a simulated context"
        )

    def test_a_trivial_udtf(self):
        class Same:
            def eval(self, value):
                yield (value,)

        def micros(rows=500_000):
            self.spark.udtf.register("same", udtf(Same, returnType="out long"))
            self.sc.range(0, 2, 1, 2).foreach(simulated.compute)
            query = f"select sum(out) from range(0, {rows}, 1, 1), lateral same(id)"
            times = timeit.repeat(lambda: self.spark.sql(query).collect(), number=1, repeat=9)
            return statistics.median(times[2:]) / rows * 1e6

        figures = {PLUGIN: [], "": []}
        for plugins in [PLUGIN, ""] * 3 + [PLUGIN]:
            self.spark.stop()
            self.start_application({"spark.plugins": plugins})
            figures[plugins].append(micros())
        print(
            "\nA trivial UDTF's row, with a simulated context: {:.2f} µs with the plugin,"
            " {:.2f} without".format(*map(statistics.median, figures.values()))
        )

    def test_start_of_a_child(self):
        def millis():
            def run(path):
                command, environment = (
                    [sys.executable, "-c", ""],
                    {**os.environ, "PYTHONPATH": path},
                )
                environment.pop("PYTHONDONTWRITEBYTECODE")
                return 1000 * timeit.timeit(
                    lambda: subprocess.run(command, env=environment), number=1
                )

            rounds = [(run(""), run(os.environ["SPARK_GPU_GUARD_HOME"])) for _ in range(201)]
            return [statistics.median(times) for times in zip(*rounds)]

        print(
            "\nA child's life: {:.1f} ms without the plugin, {:.1f} with".format(
                *self.in_a_worker(millis)
            )
        )
