"""Scores a folder of Parquet files. Run it again after a failure, and it does only what is left.

    spark-submit --jars JAR --py-files JAR --conf spark.plugins=io.gpuguard.GpuGuardPlugin \\
      resume.py INPUT OUTPUT CHECKPOINT

The input has the columns id and text. Read the output with Spark, which skips unfinished files.
"""

import sys

import gpu_guard
from pyspark.sql import SparkSession


def load_model():
    return lambda batch: batch[["id"]].assign(score=[float(text) for text in batch["text"]])


source, output, checkpoint = sys.argv[1:]
spark = SparkSession.builder.appName("resume").getOrCreate()

# Each micro-batch is committed by itself, so a failure loses one of them at most.
texts = spark.readStream.option("maxFilesPerTrigger", 1).schema("id long, text string")
scores = gpu_guard.map_batches(
    texts.parquet(source),
    load_model,
    "id long, score double",
    bad_row_errors=(ValueError,),
    good_row={"id": 0, "text": "1"},
)
query = scores.writeStream.option("checkpointLocation", checkpoint).trigger(availableNow=True)
query.start(output, "parquet").awaitTermination()
