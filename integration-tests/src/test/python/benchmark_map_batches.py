"""map_batches beside mapInPandas. Run by bin/check python 3.5 benchmark_map_batches."""

import statistics
import timeit

import gpu_guard
import simulated
from harness import OnCluster

BATCH = 10_000
BATCHES = 100


class Cost(OnCluster):
    settings = {"spark.executor.extraJavaOptions": ""}

    def compare(self, name, inputs, schema, columns, rows=BATCH):
        self.spark.conf.set("spark.sql.execution.arrow.maxRecordsPerBatch", rows)
        self.addCleanup(self.spark.conf.unset, "spark.sql.execution.arrow.maxRecordsPerBatch")

        def function(batch):
            import time

            simulated.compute(0)
            time.sleep(0.02)  # As a CPU waits for a kernel.
            return columns(batch)

        queries = [
            inputs.mapInPandas(lambda batches: map(function, batches), schema),
            gpu_guard.map_batches(inputs, lambda: function, schema),
        ]
        rounds = [
            [
                timeit.timeit(query.write.format("noop").mode("overwrite").save, number=1)
                for query in queries
            ]
            for _ in range(10)
        ]
        stock, ours = (1000 * statistics.median(times) / BATCHES for times in zip(*rounds[1:]))
        print(f"\n{name}: {ours:.1f} ms a batch with map_batches, {stock:.1f} with mapInPandas")

    def numbers(self, batches=BATCHES):
        return self.spark.range(0, BATCH * batches, 1, 1)

    def test_numbers(self):
        self.compare(
            "Numbers", self.numbers(), "id long, score double", lambda b: b.assign(score=0.5)
        )

    def test_texts_to_embeddings(self):
        def embed(batch):
            import numpy

            return batch[["id"]].assign(embedding=list(numpy.ones((len(batch), 32), "float32")))

        texts = self.numbers().selectExpr("id", "repeat(string(id), 15) text")
        self.compare("Texts to embeddings", texts, "id long, embedding array<float>", embed)

    def test_images(self):
        images = self.spark.range(0, 16 * BATCHES, 1, 1).selectExpr(
            "id", "binary(repeat(lpad(string(id), 1024, 'x'), 1024)) image"
        )
        sizes = lambda b: b[["id"]].assign(size=b["image"].map(len))  # noqa: E731
        self.compare("16 images of 1 MiB", images, "id long, size int", sizes, rows=16)

    def test_memory(self):
        def peaks(batch):
            import os
            import re

            def peak(process):
                with open(f"/proc/{process}/status") as status:
                    return int(re.search(r"VmRSS:\s*(\d+)", status.read())[1]) >> 10

            worker = simulated.parent_of(os.getppid())
            return batch[:1][["id"]].assign(worker=peak(worker), child=peak("self"))

        texts = self.numbers(1000).selectExpr("id", "repeat(string(id), 15) text")
        rows = gpu_guard.map_batches(
            texts, lambda: peaks, "id long, worker int, child int"
        ).collect()
        print(f"\nMiB after 100 batches and after 1,000: {rows[100][1:3]} and {rows[-1][1:3]}")
