"""Reads handwritten digits from image files, three of which are bad, and keeps every other row.

    spark-submit --jars JAR --py-files JAR --conf spark.plugins=io.gpuguard.GpuGuardPlugin \\
      bad_rows.py NEW_DIRECTORY

It runs on one machine with no GPU, and needs pandas, PyArrow, Pillow and scikit-learn.
"""

import os
import pathlib
import sys

import gpu_guard
import numpy
from PIL import Image
from pyspark.sql import SparkSession
from sklearn.datasets import load_digits
from sklearn.svm import SVC


def load_model():
    model = SVC().fit(*load_digits(return_X_y=True))

    def read_digits(batch):
        images = [Image.open(path) for path in batch["path"]]
        if any(image.size != (8, 8) for image in images):
            os.abort()  # As a kernel does that reads past its input, which kills the process.
        return batch.assign(digit=model.predict([numpy.ravel(image) for image in images]))

    return read_digits


def make_images(folder):
    folder.mkdir(parents=True)
    for number, pixels in enumerate(load_digits().images):
        Image.fromarray(pixels.astype("uint8")).save(folder / f"{number}.png")
    (folder / "unreadable.png").write_text("This is no image.")
    os.mkfifo(folder / "hangs.png")  # Opening it waits for ever, as on a lost network mount.
    Image.new("L", (9, 9)).save(folder / "crashes.png")
    return sorted(map(str, folder.iterdir()))


directory = pathlib.Path(sys.argv[1]).resolve()
spark = SparkSession.builder.appName("bad rows").getOrCreate()
images = spark.createDataFrame(zip(make_images(directory / "images")), "path string")

digits = gpu_guard.map_batches(
    images, load_model, "path string, digit int", bad_row_errors=(OSError,), timeout=5
)

# One pass writes both kinds of row, each to a folder of its own.
output = str(directory / "digits")
digits.selectExpr("*", "_bad_row is not null as bad").write.partitionBy("bad").parquet(output)

print(spark.read.parquet(output + "/bad=false").count(), "images were read")
bad = spark.read.parquet(output + "/bad=true")
bad.select("_bad_row.row.path", "_bad_row.error").sort("path").show(truncate=False)
