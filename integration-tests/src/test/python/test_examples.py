"""The examples of map_batches, run as their first lines say."""

# Slow: bin/check leaves this module out of CI.

import os
import pathlib
import signal
import subprocess
import tempfile
import unittest

import pandas
from harness import PLUGIN, SPARK, until
from pyspark.sql import SparkSession

EXAMPLES = pathlib.Path(__file__).parents[4] / "examples"


class Examples(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.directory = pathlib.Path(scratch.name)

    def command(self, example, *arguments):
        jar = os.environ["PLUGIN_JAR"]
        submit = [os.environ["SPARK_HOME"] + "/bin/spark-submit", "--jars", jar, "--py-files", jar]
        submit += ["--conf", f"spark.plugins={PLUGIN}", "--conf", "spark.ui.enabled=false"]
        return [*submit, EXAMPLES / example, *(self.directory / name for name in arguments)]

    @unittest.skipIf(SPARK != (3, 5), "its model is installed beside Spark 3.5 only")
    def test_three_kinds_of_bad_image_cost_three_rows(self):
        done = subprocess.run(self.command("bad_rows.py", "new"), capture_output=True, text=True)
        self.assertRegex(
            done.stdout,
            "(?s)1797 images were read.*crashes.png.*SIGABRT.*hangs.png.*timeout of 5 s"
            ".*unreadable.png.*UnidentifiedImageError: cannot identify",
            done.stderr[-5000:],
        )
        from sklearn.datasets import load_digits
        from sklearn.svm import SVC

        pixels, labels = load_digits(return_X_y=True)
        read = pandas.read_parquet(self.directory / "new/digits/bad=false")
        self.assertEqual(
            {int(pathlib.Path(path).stem): digit for path, digit in zip(read.path, read.digit)},
            dict(enumerate(SVC().fit(pixels, labels).predict(pixels))),
        )

    def test_a_job_whose_driver_was_killed_goes_on_and_has_each_row_once(self):
        (self.directory / "in").mkdir()
        for file in range(12):
            ids = range(10 * file, 10 * file + 10)
            texts = ["unreadable" if i % 25 == 3 else str(i) for i in ids]
            pandas.DataFrame({"id": ids, "text": texts}).to_parquet(f"{self.directory}/in/{file}")
        command = self.command("resume.py", "in", "out", "checkpoint")
        commits = self.directory / "checkpoint/commits"
        driver = subprocess.Popen(command, stderr=subprocess.DEVNULL, start_new_session=True)
        try:
            until(lambda: (commits.parent / "offsets/5").exists())
        finally:
            os.killpg(driver.pid, signal.SIGKILL)
            driver.wait()
        self.assertFalse((commits / "11").exists())
        finished = {file: file.stat().st_mtime_ns for file in commits.glob("[0-9]*")}

        subprocess.run(command, stderr=subprocess.DEVNULL, check=True)

        self.assertEqual(finished, {file: file.stat().st_mtime_ns for file in finished})
        spark = SparkSession.builder.master("local").config("spark.ui.enabled", False).getOrCreate()
        self.addCleanup(spark.stop)
        rows = spark.read.parquet(str(self.directory / "out")).collect()
        self.assertEqual(
            sorted((row._bad_row.row.id if row._bad_row else row.id, row.score) for row in rows),
            [(i, None if i % 25 == 3 else i) for i in range(120)],
        )
