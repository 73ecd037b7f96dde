"""map_batches among other steps: chains, streams and several actions."""

# Slow: bin/check leaves this module out of CI.

import functools
import os
import pathlib

import gpu_guard
import simulated
from harness import OnCluster, has_ended, until
from models import model
from pyspark.sql import DataFrame

SCHEMA = "id long, twice long"


class Pipelines(OnCluster):
    settings = {"spark.executor.cores": "1", "spark.master": "local-cluster[1,1,1024]"}

    def loads(self, mark=None):
        return [int(pid) for pid in pathlib.Path(mark or self.mark).read_text().split()]

    def test_a_chain_passes_earlier_bad_rows_through_whole_and_unscored(self):
        def step(bad, compute):
            def run(batch):
                assert batch["id"].dtype == "int64" and "_bad_row" not in batch
                if bad in set(batch["id"]):
                    raise ValueError(f"no {bad}")
                return compute(batch)

            return lambda: run

        frame = self.spark.range(0, 8, 1, 2).selectExpr("id", "string(id) x", "-id first_only")
        for bad, compute, schema in (
            (1, lambda b: b[["id"]].assign(x=b["id"] * 10), "id long, x long"),
            (5, lambda b: b[["id"]].assign(y=b["x"] + 1), "id long, y long"),
            (6, lambda b: b[["id"]].assign(z=b["y"] + 1), "id long, z long"),
        ):
            frame = gpu_guard.map_batches(
                frame.select("*"), step(bad, compute), schema, 1, bad_row_errors=(ValueError,)
            )
        rows = frame.collect()
        good = sorted((row.id, row.z) for row in rows if not row._bad_row)
        self.assertEqual(good, [(i, 10 * i + 2) for i in (0, 2, 3, 4, 7)])
        bad = sorted((row._bad_row for row in rows if row._bad_row), key=lambda one: one.call)
        self.assertEqual(
            [
                (one.call, one.error, {k: v for k, v in one.row.asDict().items() if v})
                for one in bad
            ],
            [
                (1, "ValueError: no 1", {"id": 1, "x": "1", "first_only": -1}),
                (2, "ValueError: no 5", {"id": 5, "x_2": 50}),
                (3, "ValueError: no 6", {"id": 6, "y": 61}),
            ],
        )

    def test_chained_models_load_once_for_each_worker(self):
        second = self.mark + ".second"
        frame = gpu_guard.map_batches(self.spark.range(0, 12, 1, 12), model(self.mark), SCHEMA)
        self.assertEqual(gpu_guard.map_batches(frame, model(second), SCHEMA).count(), 12)
        for loads in (self.loads(), self.loads(second)):
            workers = [simulated.parent_of(simulated.parent_of(child)) for child in loads]
            self.assertEqual(len(workers), len(set(workers)))

    def test_the_function_sees_what_a_task_sees(self):
        factor = self.sc.broadcast(3)

        def load():
            import pyspark

            task = pyspark.TaskContext.get
            return lambda b: b.assign(twice=factor.value * task().partitionId())

        result = gpu_guard.map_batches(self.spark.range(0, 60_000, 1, 3), load, SCHEMA)
        counts = result.groupBy("twice").count().collect()
        self.assertEqual(sorted(map(tuple, counts)), [(3 * i, 20_000) for i in range(3)])

    def test_three_actions_on_one_result_count_its_bad_rows_once(self):
        def fails(ids):
            return 1 / 0 if 7 in ids else 3 in ids

        before = len(self.driver_log())
        result = gpu_guard.map_batches(
            self.spark.range(0, 9, 1, 1), model(self.mark, fails), SCHEMA, bad_row_errors=Exception
        )
        ids = {result.where("_bad_row.row.id = 3").collect()[0]._bad_row.incident for _ in range(3)}
        self.assertEqual([incident["id"] for incident in self.incidents()], list(ids))
        until(lambda: "set aside 2 bad rows in stage" in self.driver_log()[before:])
        self.assertEqual(self.driver_log()[before:].count("map_batches set aside"), 1)

    def test_a_query_with_a_limit_leaves_the_next_query_its_own_rows(self):
        result = gpu_guard.map_batches(self.spark.range(0, 10**5, 1, 1), model(self.mark), SCHEMA)
        self.assertEqual([row.twice for row in result.take(2)], [0, 2])
        self.assertEqual(result.groupBy().sum("twice").first()[0], 10**5 * (10**5 - 1))


class OnOneWorker(OnCluster):
    settings = Pipelines.settings
    loads = Pipelines.loads

    def test_micro_batches_load_the_model_once_and_each_counts_its_own_bad_row(self):
        source, mark, rows = self.mark + ".in", self.mark, []
        for _ in range(5):
            self.spark.range(0, 3, 1, 1).write.mode("append").parquet(source)

        def score(batch, _):
            load = model(mark, lambda ids: 1 in ids, lambda: 1 / 0)
            rows.extend(
                gpu_guard.map_batches(batch, load, SCHEMA, bad_row_errors=Exception).collect()
            )

        stream = self.spark.readStream.schema("id long").option("maxFilesPerTrigger", 1)
        query = stream.parquet(source).writeStream.foreachBatch(score).trigger(availableNow=True)
        query.start().awaitTermination()
        self.assertEqual([row.twice for row in rows], [0, None, 4] * 5)
        self.assertEqual(len(self.loads()), 1)
        until(lambda: self.driver_log().count("set aside 1 bad row in stage") == 5)

    def test_a_model_whose_file_was_saved_again_is_loaded_again(self):
        weights, scores = pathlib.Path(self.mark), []

        def load():
            weight = int(weights.read_text())
            return lambda batch: batch.assign(twice=weight)

        for weight in (1, 2, 3):
            weights.write_text(str(weight))
            result = gpu_guard.map_batches(self.spark.range(0, 1, 1, 1), load, SCHEMA)
            scores += [row.twice for row in result.collect()]
        self.assertEqual(scores, [1, 2, 3])

    def test_a_union_of_many_models_keeps_two(self):
        marks = [f"{self.mark}.{number}" for number in range(4)]
        parts = [
            gpu_guard.map_batches(self.spark.range(0, 1, 1, 1), model(m), SCHEMA) for m in marks
        ]
        self.assertEqual(len(functools.reduce(DataFrame.union, parts).collect()), 4)
        self.assertEqual([has_ended(*self.loads(mark)) for mark in marks].count(False), 2)

    def test_a_model_that_is_replaced_is_freed_before_the_next_loads(self):
        numbers = self.spark.range(0, 1, 1, 1)
        gpu_guard.map_batches(numbers, model(self.mark), SCHEMA).collect()
        (first,) = self.loads()
        self.assertFalse(has_ended(first))

        def load():
            is_there = os.path.exists(f"/proc/{first}")
            return lambda batch: batch.assign(is_there=is_there)

        (row,) = gpu_guard.map_batches(numbers, load, "id long, is_there boolean").collect()
        self.assertIs(row.is_there, False)
