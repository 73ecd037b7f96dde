"""A Python worker's CUDA error must not halt its executor. A fault in the JVM must."""

from pyspark import TaskContext
from pyspark.sql import SparkSession
from pyspark.sql.types import LongType


def fail_once(number):
    if number == 0 and TaskContext.get().attemptNumber() == 0:
        raise RuntimeError("ai.rapids.cudf.CudaFatalException: cudaErrorIllegalAddress")
    return number


spark = SparkSession.builder.getOrCreate()
print("after a worker's error:", spark.sparkContext.range(10).map(fail_once).sum(), flush=True)
spark.udf.registerJavaFunction("on_gpu", "io.gpuguard.it.remote.FaultyJobs", LongType())
print(
    "after the JVM's fault:",
    spark.sql("select sum(on_gpu(id)) from range(10)").first()[0],
    flush=True,
)
spark.stop()
