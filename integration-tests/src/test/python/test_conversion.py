"""On good rows map_batches is mapInPandas, value for value. SEEDS says how many schemas to try."""

import ctypes
import os
import random
import unittest

import gpu_guard
from harness import SPARK, OnCluster
from pyspark.sql import types
from random_frames import NOON, ZONES, random_type, random_value

ZONE = "spark.sql.session.timeZone"
ROWS = 6


def describing(fails=lambda batch: False):
    """Says what each row's values were, with their types, and also hands them back."""

    def describe(value):
        if isinstance(value, dict):
            return {key: describe(one) for key, one in value.items()}
        if isinstance(value, (list, tuple)) or getattr(value, "ndim", 0):
            return [type(value).__name__, str(getattr(value, "dtype", "")), *map(describe, value)]
        return type(value).__name__, repr(value)

    def run(batch):
        if fails(batch):
            raise ValueError
        seen = [
            repr([(name, str(batch[name].dtype), describe(batch[name][i])) for name in batch])
            for i in range(len(batch))
        ]
        return batch.assign(seen=seen)

    return run


class Conversion(OnCluster):
    settings = {"spark.master": "local-cluster[1,1,1024]", "spark.task.maxFailures": "1"}

    def setUp(self):
        self.addCleanup(self.spark.conf.unset, ZONE)
        self.spark.conf.set(ZONE, "America/New_York")

    def both(self, frame, function, schema, **options):
        stock = frame.mapInPandas(lambda batches: map(function, batches), schema)
        return stock, gpu_guard.map_batches(frame, lambda: function, schema, **options)

    def strings(self, frame):
        """As the JVM has the values, so that no conversion on the driver hides a difference."""
        columns = [f"string(`{name}`)" for name in frame.columns if name != "_bad_row"]
        return [tuple(row) for row in frame.selectExpr(*columns).collect()]

    def test_random_schemas_values_and_zones(self):
        compared, seeds = 0, int(os.environ.get("SEEDS", 12))
        for seed in range(seeds):
            rng = random.Random(seed)
            self.spark.conf.set(ZONE, rng.choice(ZONES))
            fields = [types.StructField("id", types.LongType())]
            fields += [types.StructField(f"c{i}", random_type(rng)) for i in range(3)]
            nulls = rng.choice([0, 0.2])
            rows = [
                (i, *(random_value(rng, field.dataType, nulls) for field in fields[1:]))
                for i in range(ROWS)
            ]
            frame = self.spark.createDataFrame(
                self.sc.parallelize(rows, 1), types.StructType(fields)
            )
            with self.subTest(seed=seed, schema=frame.schema.simpleString()):
                compared += self.compare(frame, rng.randrange(ROWS), rng.choice([None, 1, 4]))
        self.assertGreater(compared, seeds // 2)

    def compare(self, frame, bad, batch_size):
        """Returns whether mapInPandas could hand the values back. If not, compares inputs."""
        for hands_back in (True, False):
            schema = types.StructType(frame.schema.fields[: None if hands_back else 1])
            schema.add("seen", "string")

            def pick(run, names=schema.names):
                return lambda batch: run(batch)[names]

            stock, whole = self.both(frame, pick(describing()), schema)
            try:
                expected = self.strings(stock)
            except Exception:
                continue
            self.assertEqual(self.strings(whole), expected)
            split = pick(describing(lambda batch: bad in set(batch["id"])))
            options = {"bad_row_errors": ValueError, "batch_size": batch_size}
            result = self.both(frame, split, schema, **options)[1].cache()
            self.assertEqual(
                self.strings(result.where("_bad_row is null")), expected[:bad] + expected[bad + 1 :]
            )
            self.assertEqual(
                self.strings(result.where("_bad_row is not null").select("_bad_row.row.*")),
                [self.strings(frame)[bad]],
            )
            result.unpersist()
            return hands_back
        return False

    def assert_same(self, expected, columns, schema, function):
        frame = self.spark.range(0, 1, 1, 1).selectExpr(*columns)
        stock, ours = self.both(frame, function, schema)
        self.assertEqual((self.strings(ours), self.strings(stock)), ([expected], [expected]))

    @unittest.skipIf(SPARK == (3, 3), "PySpark 3.3 nests no timestamp")
    def test_a_time_keeps_its_hour_into_and_out_of_other_types(self):
        self.assert_same(
            (f"[{NOON}]", f"{{{NOON}}}", "12"),
            [f"timestamp'{NOON}' t", f"array(timestamp'{NOON}') ts"],
            "a array<timestamp>, s struct<t: timestamp>, hour int",
            lambda b: b.assign(a=[[b.t[0]]], s=[{"t": b.t[0]}], hour=b.ts[0][0].hour).iloc[:, 2:],
        )

    @unittest.skipIf(SPARK == (3, 5), "this PyArrow gives PySpark 3.5 microseconds")
    def test_a_time_is_in_nanoseconds(self):
        self.assert_same(
            ("1717243200",),
            [f"timestamp'{NOON}' t"],
            "t long",
            lambda b: b.assign(t=b.t.astype("int64") // 10**9),
        )

    @unittest.skipIf(SPARK < (4, 1), "new in PySpark 4.1")
    def test_a_variant_and_a_float_for_a_decimal(self):
        self.assert_same(
            ('{"k":1}', "VariantVal", "1.50"),
            ["parse_json('{\"k\": 1}') v"],
            "v variant, kind string, price decimal(5,2)",
            lambda b: b.assign(kind=type(b.v[0]).__name__, price=1.5),
        )

    def test_a_zone_that_is_set_after_the_call_applies(self):
        frame = self.spark.range(0, 1, 1, 1).selectExpr("timestamp_seconds(0) t")
        stock, ours = self.both(frame, lambda b: b.assign(t=b.t.dt.hour), "t int")
        self.spark.conf.set(ZONE, "Asia/Tokyo")
        self.assertEqual((self.strings(ours), self.strings(stock)), ([("9",)], [("9",)]))

    def test_a_function_that_changes_its_input_gets_it_fresh_when_it_runs_again(self):
        def run(batch):
            for counts in batch["counts"]:
                counts["k"] += 1
            for vector in batch["vector"]:
                # As torch.from_numpy does, this ignores that the array is read-only.
                ctypes.c_longlong.from_address(vector.ctypes.data).value += 1
            return 1 / 0 if 5 in set(batch["id"]) else batch

        frame = self.spark.range(0, 9, 1, 1).selectExpr(
            "id", "map('k', 0) counts", "array(0L) vector"
        )
        result = gpu_guard.map_batches(frame, lambda: run, frame.schema, bad_row_errors=Exception)
        once = [({"k": 1}, [1])]
        self.assertEqual(
            [row[1:3] for row in result.collect()], once * 5 + [(None, None)] + once * 3
        )

    @unittest.skipIf(SPARK == (3, 5), "this PyArrow gives PySpark 3.5 microseconds")
    def test_a_time_that_pandas_cannot_hold_can_be_a_bad_row(self):
        frame = self.spark.range(0, 5, 1, 1).selectExpr(
            "id", "timestamp_seconds(if(id = 2, 250000000000, id)) t"
        )
        result = gpu_guard.map_batches(
            frame, lambda: lambda b: b[["id"]], "id long", bad_row_errors=ValueError
        )
        self.assertEqual([row.id for row in result.select("id").collect()], [0, 1, None, 3, 4])
