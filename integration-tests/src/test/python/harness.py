"""A PySpark application on real executor processes, with the built jar. Run by bin/check python."""

import json
import os
import pathlib
import socket
import tempfile
import time
import unittest
import uuid

import pyspark
from pyspark.sql import SparkSession

# The driver imports gpu_guard from the jar. Executors must not inherit that, since users' do not.
os.environ["PYTHONPATH"] = os.environ["PYTHONPATH"].replace(":" + os.environ["PLUGIN_JAR"], "")

PLUGIN = "io.gpuguard.GpuGuardPlugin"
SPARK = tuple(int(part) for part in pyspark.__version__.split(".")[:2])
# As on a CUDA driver before 12.9: a failing call returns, and only the probe finds the fault.
NO_LOG = {"spark.executorEnv.SIMULATED_CUDA_LOG": "off"}


def until(condition):
    deadline = time.monotonic() + 90
    while not condition():
        if time.monotonic() > deadline:
            raise AssertionError("the condition never held")
        time.sleep(0.02)


def free_port():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        return str(unused.getsockname()[1])


def has_ended(pid):
    try:
        return ") Z " in pathlib.Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return True


class OnCluster(unittest.TestCase):
    """The tests of a class share one application."""

    gpus = 0
    settings = {}

    @classmethod
    def setUpClass(cls):
        scratch = tempfile.TemporaryDirectory()
        cls.addClassCleanup(scratch.cleanup)
        cls.directory = pathlib.Path(scratch.name)
        cls.start_application()

    @classmethod
    def start_application(cls, more=None):
        settings = {
            "spark.master": "local-cluster[1,2,1024]",
            "spark.plugins": PLUGIN,
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.executor.memory": "512m",
            "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1",
            "spark.sql.shuffle.partitions": "2",
            "spark.sql.warehouse.dir": str(cls.directory),
            "spark.gpuGuard.incidentDir": str(cls.directory / "incidents"),
            **cls.with_gpus(),
            **cls.settings,
            **cls.more_settings(),
            **(more or {}),
        }
        builder = SparkSession.Builder()
        builder._options = {}  # Before Spark 3.4, all builders share these.
        for key, value in settings.items():
            builder.config(key, value)
        cls.spark = builder.getOrCreate()
        cls.sc = cls.spark.sparkContext
        cls.log_to_a_file()
        # PySpark makes system properties of them, which the next application would inherit.
        for key in settings:
            cls.addClassCleanup(cls.sc._jvm.System.clearProperty, key)
        cls.addClassCleanup(cls.spark.stop)

    @classmethod
    def more_settings(cls):
        return {}

    @classmethod
    def log_to_a_file(cls):
        file = cls.directory / "log4j2.properties"
        file.write_text(
            f"appender.file.type=File\nappender.file.name=file\n"
            f"appender.file.fileName={cls.directory}/driver.log\n"
            f"rootLogger.level=warn\nrootLogger.appenderRef.file.ref=file\n"
        )
        jvm = cls.sc._jvm
        context = jvm.org.apache.logging.log4j.LogManager.getContext(False)
        context.setConfigLocation(jvm.java.net.URI(file.as_uri()))

    @classmethod
    def with_gpus(cls):
        if not cls.gpus:
            return {}
        resources = cls.directory / "gpus.json"
        worker = {"componentName": "spark.worker", "resourceName": "gpu"}
        resources.write_text(json.dumps([{"id": worker, "addresses": ["0", "1"][: cls.gpus]}]))
        return {
            "spark.executor.cores": "1",
            "spark.worker.resourcesFile": str(resources),
            "spark.worker.resource.gpu.amount": str(cls.gpus),
            "spark.executor.resource.gpu.amount": "1",
            "spark.task.resource.gpu.amount": "1",
        }

    def setUp(self):
        self.mark = str(self.directory / str(uuid.uuid4()))
        self.earlier = self.metric("incidents")

    def metric(self, name):
        sources = self.sc._jsc.sc().env().metricsSystem().getSourcesByName(f"plugin.{PLUGIN}")
        registry = sources.head().metricRegistry()
        counter = registry.getCounters().get(name)
        return counter.getCount() if counter else registry.getGauges().get(name).getValue()

    def records(self, folder, count):
        files = lambda: list((self.directory / "incidents" / folder).glob("[!.]*.json"))  # noqa: E731
        until(lambda: len(files()) >= count)
        return sorted((json.loads(file.read_text()) for file in files()), key=lambda r: r["time"])

    def incidents(self):
        """This test's. The driver has counted each before Spark hears of its task's failure."""
        return self.records(".", self.metric("incidents"))[self.earlier :]

    def assert_one_worker_ended(self, mark=None):
        (incident,) = self.incidents()
        pid = int(pathlib.Path(mark or self.mark).read_text())
        self.assertEqual(incident["pythonWorker"], {"pid": pid, "ended": True})
        self.assertEqual(incident["cudaName"], "CUDA_ERROR_ILLEGAL_ADDRESS")
        self.assertFalse(incident["halted"])
        until(lambda: not os.path.exists(f"/proc/{pid}"))
        self.assertEqual(self.executor_ids(), ["0"], "the JVM stays")
        return incident

    def assert_ended(self, mark):
        pid = int(pathlib.Path(mark).read_text())
        until(lambda: has_ended(pid))
        return pid

    def register_the_jvms_step(self):
        """Executors need TEST_CLASSES on their class path."""
        loader = self.sc._jvm.org.apache.spark.util.Utils.getContextOrSparkClassLoader()
        for folder in os.environ["TEST_CLASSES"].split(":"):
            loader.addURL(self.sc._jvm.java.io.File(folder).toURI().toURL())
        self.spark.udf.registerJavaFunction("on_gpu", "io.gpuguard.it.remote.GpuUdf", "long")

    def driver_log(self):
        return (self.directory / "driver.log").read_text()

    def executor_ids(self):
        ids = self.sc._jsc.sc().getExecutorIds().mkString(",")
        return sorted(ids.split(","))

    def executor_log(self):
        work = pathlib.Path(os.environ["SPARK_HOME"], "work", self.sc.applicationId, "0")
        return (work / "stderr").read_text() + (work / "stdout").read_text()


@unittest.skipIf(SPARK < (4, 0), "Spark ships its Connect server from 4.0")
class OnConnect(OnCluster):
    settings = {
        "spark.plugins": f"{PLUGIN},org.apache.spark.sql.connect.SparkConnectPlugin",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": free_port(),
    }

    def setUp(self):
        from pyspark.sql.connect.session import SparkSession

        super().setUp()
        port = self.settings["spark.connect.grpc.binding.port"]
        self.spark = SparkSession(f"sc://127.0.0.1:{port}/;user_id=alice")
        self.addCleanup(self.spark.client.close)
