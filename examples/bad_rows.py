"""Scores texts with a model that one row crashes, and keeps the job and every other row.

    spark-submit --jars JAR --py-files JAR --conf spark.plugins=io.gpuguard.GpuGuardPlugin \\
      bad_rows.py

It needs pandas and PyArrow, and no GPU: this model aborts where a real one's kernel would fault.
"""

import os

import gpu_guard
import pandas
from pyspark.sql import SparkSession

VOCABULARY = 1000


def load_model():
    def score(batch):
        if (batch["token"] >= VOCABULARY).any():
            os.abort()
        return pandas.DataFrame({"id": batch["id"], "score": batch["token"] / VOCABULARY})

    return score


spark = SparkSession.builder.appName("bad rows").getOrCreate()
texts = spark.range(10_000, numPartitions=2).selectExpr(
    "id", "if(id = 4242, 31337, id % 1000) token"
)

scored = gpu_guard.map_batches(texts, load_model, "id long, score double").cache()

print(scored.where("_bad_row is null").count(), "rows were scored")
scored.where("_bad_row is not null").select("_bad_row.row.*", "_bad_row.error").show(truncate=False)
