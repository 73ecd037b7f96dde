"""What a PySpark job can ask of spark-gpu-guard. Both functions also work with the plugin off."""

from gpu_guard._dataframe import map_batches
from gpu_guard._watcher import verify

__all__ = ["map_batches", "verify"]
