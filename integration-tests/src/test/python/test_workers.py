"""A fault in a Python worker, under each way of running Python."""

import ctypes
import os
import pathlib
import subprocess
import sys
import unittest

import pandas as pd
import simulated
from harness import NO_LOG, SPARK, OnCluster, OnConnect, until
from pyspark.sql import functions


def each(series, mark):
    return pd.Series([simulated.swallowing(value, mark) for value in series], dtype="Int64")


class SwallowedByAUdf:
    """For the classes below, each of which starts its workers in another way."""

    def assert_no_null(self, frame, rows=160):
        until(lambda: self.metric("executors.noContext") == 1)
        self.assertEqual(
            sorted(str(row[0]) for row in frame.collect()), sorted(map(str, range(rows)))
        )
        return self.assert_one_worker_ended()

    def numbers(self):
        return self.spark.range(0, 160, 1, 4)

    def plain_udf(self, **options):
        mark = self.mark
        return functions.udf(lambda value: simulated.swallowing(value, mark), "long", **options)(
            "id"
        )

    def test_plain_udf(self):
        incident = self.assert_no_null(self.numbers().select(self.plain_udf()))
        self.assertIn(incident["detectedBy"], ("driver_log", "result_check", "watchdog"))
        self.assertEqual(len(incident["tasks"]), 1)
        self.assertTrue(incident["work"][0]["sqlExecutionId"].isdigit())
        self.assert_no_null(self.numbers().select(self.plain_udf()))


class ReusedWorkers(SwallowedByAUdf, OnCluster):
    settings = NO_LOG

    def pandas_udf(self):
        mark = self.mark
        return functions.pandas_udf(lambda values: each(values, mark), "long")("id")

    def test_rdd_function(self):
        mark = self.mark
        numbers = self.sc.range(0, 160, 1, 4)
        self.assertEqual(numbers.map(lambda v: simulated.swallowing(v, mark) or 0).sum(), 12720)
        self.assert_one_worker_ended()
        until(lambda: self.metric("executors.pythonProbed") == 1)
        self.assertIn("Python workers will probe themselves", self.executor_log())

    @unittest.skipIf(SPARK < (3, 5), "new in Spark 3.5")
    def test_udtf_under_a_limit(self):
        mark = self.mark

        class Numbers:
            def eval(self, count):
                for value in range(count):
                    yield (simulated.swallowing(value, mark),)

        self.spark.udtf.register("numbers", functions.udtf(Numbers, returnType="id long"))
        query = "select n.id from range(0, 50000, 1, 1) r, lateral numbers(5) n limit 5"
        self.assert_no_null(self.spark.sql(query), 5)

    def test_pandas_udf(self):
        self.assert_no_null(self.numbers().select(self.pandas_udf()))

    @unittest.skipIf(SPARK < (3, 5), "new in Spark 3.5")
    def test_arrow_udf(self):
        self.assert_no_null(self.numbers().select(self.plain_udf(useArrow=True)))

    def test_map_in_pandas(self):
        mark = self.mark
        self.assert_no_null(
            self.numbers().mapInPandas(
                lambda frames: (pd.DataFrame({"id": each(f.id, mark)}) for f in frames), "id long"
            )
        )

    @unittest.skipIf(SPARK < (3, 4), "new in Spark 3.4")
    def test_predict_batch_udf(self):
        from pyspark.ml.functions import predict_batch_udf
        from pyspark.sql.types import LongType

        mark = self.mark
        model = predict_batch_udf(
            lambda: lambda inputs: each(inputs, mark).fillna(-1).to_numpy("int64"),
            return_type=LongType(),
            batch_size=16,
        )
        self.assert_no_null(self.numbers().select(model("id")))

    def test_plain_udf_under_a_limit(self):
        self.assert_no_null(
            self.spark.range(0, 100_000, 1, 1)
            .select(self.plain_udf())
            .where("rand() < 2")
            .limit(5),
            5,
        )

    def test_pandas_udf_under_a_limit(self):
        self.assert_no_null(
            self.spark.range(0, 30_000, 1, 1)
            .select(self.pandas_udf())
            .where("rand() < 2")
            .limit(5),
            5,
        )

    def test_error_that_fails_the_task(self):
        mark = self.mark

        def fail_once(value):
            if simulated.first(mark):
                simulated.kill()
            return simulated.compute(value)

        self.assertEqual(self.sc.range(0, 10, 1, 1).map(fail_once).sum(), 45)
        incident = self.assert_one_worker_ended()
        self.assertEqual(incident["exception"]["type"], "RuntimeError")
        self.assertIn("in fail_once", incident["exception"]["stack"])
        self.assertNotIn("hunter2", str(incident["exception"]))
        self.assertEqual(incident["gpu"]["name"], "simulated GPU")
        self.assertTrue(incident["tasks"][0]["reporter"])

    def test_context_that_is_not_a_primary_one(self):
        mark = self.mark

        def own_context(value):
            if simulated.first(mark):
                cuda = simulated.driver()
                cuda.cuCtxCreate_v4(ctypes.byref(ctypes.c_void_p()), None, 0, 0)
                cuda.simulated_control(simulated.KILL, 700)
                return -1
            return value

        self.assertEqual(self.sc.range(0, 10, 1, 1).map(own_context).sum(), 45)
        self.assert_one_worker_ended()

    def test_exception_that_only_quotes_a_cuda_error(self):
        mark = self.mark

        def quote(value):
            if simulated.first(mark):
                simulated.compute(value)
                raise RuntimeError("CudaFatalException: cudaErrorIllegalAddress (700)")
            return value

        self.assertEqual(self.sc.range(0, 10, 1, 1).map(quote).sum(), 45)
        self.assertEqual(self.incidents(), [])


class WorkersNotReused(SwallowedByAUdf, OnCluster):
    settings = {"spark.python.worker.reuse": "false", "spark.gpuGuard.probe.timeout": "200ms"}

    def test_worker_that_never_loaded_cuda_is_left_without_it(self):
        def maps_at_next_batch(_):
            return "libcuda" in pathlib.Path("/proc/self/maps").read_text()

        loaded = functions.udf(maps_at_next_batch, "boolean")("id")
        self.assertEqual(
            self.spark.range(0, 300, 1, 1).select(loaded).distinct().collect(), [(False,)]
        )

    def test_blocked_probe_fails_no_task(self):
        def hang(value):
            simulated.driver().simulated_control(simulated.HANG, 1)
            return value

        self.assertEqual(self.sc.range(0, 1, 1, 1).map(hang).collect(), [0])
        self.assertEqual(self.incidents(), [])


class NoDaemon(SwallowedByAUdf, OnCluster):
    settings = {"spark.python.use.daemon": "false"}

    stranger, reason = "4.1.0", "AttributeError"

    def test_pyspark_that_is_not_as_expected(self):
        stranger = self.directory / "stranger"
        (stranger / "pyspark").mkdir(parents=True)
        (stranger / "pyspark" / "__init__.py").write_text("")
        (stranger / "pyspark" / "version.py").write_text(f"__version__ = '{self.stranger}'")
        (stranger / "pyspark" / "taskcontext.py").write_text("WORKS = True")

        def run_it(_):
            code = "from pyspark.taskcontext import WORKS; import csv; print(WORKS)"
            path = f"{os.environ['SPARK_GPU_GUARD_HOME']}:{stranger}"
            return subprocess.check_output([sys.executable, "-c", code], env={"PYTHONPATH": path})

        self.assertEqual(self.sc.range(0, 1, 1, 1).map(run_it).first(), b"True\n")
        until(lambda: self.metric("executors.pythonUnprobed") == 1)
        until(lambda: f"watching Python ({self.reason}" in self.driver_log())


class UnderANewerPySpark(NoDaemon):
    stranger, reason = "4.2.0.dev1", "PySpark 4.2.0.dev1 is newer"
    test_plain_udf = None


@unittest.skipIf(SPARK != (3, 5), "that release of spark-rapids is for Spark 3")
class SparkRapidsDaemon(SwallowedByAUdf, OnCluster):
    settings = {
        "spark.python.daemon.module": "rapids.daemon",
        "spark.executorEnv.PYTHONPATH": f"{os.environ['RAPIDS_JAR']}:{os.environ['PYTHONPATH']}",
    }

    def test_it_is_the_daemon(self):
        main = self.sc.range(0, 1, 1, 1).map(lambda _: sys.modules["__main__"].__spec__.name)
        self.assertEqual(main.first(), "rapids.daemon")


class UsersOwnWorkerModule(SwallowedByAUdf, OnCluster):
    settings = {"spark.python.use.daemon": "false", "spark.python.worker.module": "own_worker"}

    def test_it_is_the_worker(self):
        self.assertEqual(
            self.sc.range(0, 1, 1, 1).map(lambda _: os.environ["OWN_WORKER"]).first(), "yes"
        )


class ThroughConnect(SwallowedByAUdf, OnConnect):
    def plain_udf(self):
        from pyspark.sql.connect.functions import udf

        mark = self.mark
        return udf(lambda value: simulated.swallowing(value, mark), "long")("id")

    def test_the_incident_says_whose_it_was(self):
        self.spark.addTag("nightly")
        (work,) = self.assert_no_null(self.numbers().select(self.plain_udf()))["work"]
        self.assertEqual(work["connectUser"], "alice")
        self.assertEqual(work["connectSession"], self.spark.session_id)
        self.assertEqual(work["tags"], "nightly")


class ActionLog(OnCluster):
    settings = {"spark.gpuGuard.action": "log"}

    def test_records_once_and_changes_nothing(self):
        mark = self.mark
        results = self.sc.range(0, 10, 1, 1).map(lambda v: simulated.swallowing(v, mark)).collect()
        self.assertEqual(results, [None] * 10)
        until(lambda: self.metric("incidents") == 1)
        self.assertFalse(self.incidents()[0]["pythonWorker"]["ended"])
