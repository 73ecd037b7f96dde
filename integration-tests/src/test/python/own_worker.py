"""A user's own spark.python.worker.module."""

import os
import runpy

os.environ["OWN_WORKER"] = "yes"
runpy.run_module("pyspark.worker", run_name="__main__")
