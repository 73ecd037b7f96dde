"""Rows that raise, hang or get their process killed, and batches that are too large."""

# Slow: bin/check leaves this module out of CI.

import os
import pathlib
import signal
import threading
import time
import unittest

import gpu_guard
from harness import SPARK, OnCluster, OnConnect, until
from models import model

SCHEMA = "id long, twice long"


class Kinds:
    def mapped(self, load, rows=1000, **options):
        return gpu_guard.map_batches(self.spark.range(0, rows, 1, 1), load, SCHEMA, **options)

    def bad_rows(self, expected, load, rows=1000, **options):
        result = self.mapped(load, rows, **options).collect()
        self.assertEqual(
            [(row.id, row.twice, row._bad_row and row._bad_row.row.id) for row in result],
            [(None, None, i) if i in expected else (i, 2 * i, None) for i in range(rows)],
        )
        return [row._bad_row for row in result if row._bad_row]

    def loads(self):
        return len(pathlib.Path(self.mark).read_text().split())

    def test_each_kind_costs_its_row_and_only_a_fault_is_an_incident(self):
        class TooLong(ValueError):
            pass

        def fails(ids):
            if 10 in ids:
                raise TooLong("9,000 tokens")
            if 500 in ids:
                threading.Event().wait()
            return 900 in ids

        raised, hung, faulted = self.bad_rows(
            {10, 500, 900}, model(self.mark, fails), bad_row_errors=[TooLong], timeout=1
        )
        self.assertEqual((raised.error, raised.incident), ("TooLong: 9,000 tokens", None))
        self.assertEqual(hung.incident, None)
        self.assertIn("timeout of 1 s", hung.error)
        self.assertEqual([incident["id"] for incident in self.incidents()], [faulted.incident])


class OnOneWorker(Kinds, OnCluster):
    settings = {"spark.executor.cores": "1", "spark.master": "local-cluster[1,1,1024]"}

    def test_a_row_that_raises_loads_no_model_again(self):
        load = model(self.mark, lambda ids: ids & {0, 777}, lambda: open("/no/such/image"))  # noqa: SIM115
        for bad in self.bad_rows({0, 777}, load, bad_row_errors=OSError):
            self.assertRegex(bad.error, "^FileNotFoundError: .*/no/such/image")
        self.assertEqual((self.loads(), self.incidents()), (1, []))

    def test_an_exception_that_is_not_listed_fails_the_job_and_names_its_row(self):
        load = model(self.mark, lambda ids: 777 in ids, lambda: 1 / 0)
        with self.assertRaisesRegex(
            Exception, "(?s)on row 777 .*in run.*ZeroDivisionError"
        ) as error:
            self.mapped(load, bad_row_errors=(OSError,)).collect()
        self.assertNotIn("_search.py", str(error.exception))
        # Spark gives each of the four attempts a new worker.
        self.assertEqual((self.loads(), self.incidents()), (4, []))

    def test_a_bug_that_raises_on_every_row_fails_the_job_whatever_is_listed(self):
        calls = self.mark + ".calls"

        def raises(_):
            with open(calls, "a") as file:
                file.write("x")
            raise KeyError("no such column")

        options = {"bad_row_errors": (Exception,), "max_bad_rows": 10**6}
        with self.assertRaisesRegex(Exception, "(?s)hits every row.*KeyError: 'no such column'"):
            self.mapped(model(self.mark, raises), 10**5, **options).collect()
        self.assertEqual((os.path.getsize(calls), self.incidents()), (4 * 12, []))

    def test_batches_that_run_out_of_memory_get_smaller_with_one_warning(self):
        load = model(self.mark, lambda ids: len(ids) > 50, lambda: bytearray(1 << 60))
        for _ in range(2):
            self.bad_rows((), load, rows=20_000)
        self.assertEqual((self.loads(), self.incidents()), (1, []))
        self.assertEqual(self.driver_log().count("(MemoryError), and its rows succeeded"), 1)
        self.assertIn("batch_size=40 worked", self.driver_log())

    def test_a_function_that_faults_on_large_batches_keeps_to_the_size_that_works(self):
        load = model(self.mark, lambda ids: len(ids) > 100)
        self.bad_rows((), load, rows=100_000)
        advice = [incident["blame"]["advice"] for incident in self.incidents()]
        self.assertEqual((self.loads(), len(advice)), (3, 1))
        self.assertRegex(advice[0], "succeeded in smaller calls. Pass batch_size=100 to")

    def test_one_null_does_not_make_the_other_rows_of_its_batch_bad(self):
        def look_up(batch):
            import numpy

            return batch.assign(k=numpy.arange(0, 80, 10)[batch["k"].to_numpy()])

        keys = self.spark.range(0, 8, 1, 1).selectExpr("if(id = 5, null, id) k")
        result = gpu_guard.map_batches(keys, lambda: look_up, "k long", bad_row_errors=IndexError)
        self.assertEqual([row.k for row in result.collect()], [0, 10, 20, 30, 40, None, 60, 70])

    def test_batch_size_is_the_most_rows_in_a_call(self):
        self.bad_rows((), model(self.mark, lambda ids: len(ids) > 7), batch_size=7)
        self.assertEqual((self.loads(), self.incidents()), (1, []))

    def test_loading_the_model_does_not_count_toward_the_timeout(self):
        load = model(self.mark)
        self.bad_rows((), lambda: time.sleep(1.5) or load(), rows=3, timeout=1)
        self.assertEqual(self.loads(), 1)

    def test_a_process_that_is_killed_or_exits_is_like_one_that_crashes(self):
        for text, end in {
            "SIGKILL, perhaps for want of memory": lambda: os.kill(os.getpid(), signal.SIGKILL),
            "exited with code 3": lambda: os._exit(3),
        }.items():
            self.setUp()
            (bad,) = self.bad_rows({5}, model(self.mark, lambda ids: 5 in ids, end), rows=20)
            self.assertIn(text, bad.error)
            self.assertEqual([incident["id"] for incident in self.incidents()], [bad.incident])

    @unittest.skipIf(SPARK != (3, 5), "installed beside Spark 3.5 only")
    def test_a_row_on_which_a_data_loaders_worker_crashes(self):
        def load():
            from torch.utils.data import DataLoader

            def decode(number):
                return os.kill(os.getpid(), signal.SIGSEGV) if number == 2 else 2 * number

            def run(batch):
                ids = batch["id"].tolist()
                loader = DataLoader(ids, batch_size=None, num_workers=1, collate_fn=decode)
                return batch.assign(twice=list(loader))

            return run

        (bad,) = self.bad_rows({2}, load, rows=3)
        self.assertIn("A subprocess of the function crashed with SIGSEGV", bad.error)

    def test_a_lone_bad_row_on_a_cold_worker_needs_good_row(self):
        load = model(self.mark, lambda ids: 0 in ids)
        with self.assertRaisesRegex(Exception, "pass good_row"):
            self.mapped(load, rows=1).collect()
        self.bad_rows({0}, load, rows=1, good_row={"id": 5})

    def test_a_good_row_that_fails_makes_no_row_bad(self):
        load = model(self.mark, lambda _: True, lambda: 1 / 0)
        with self.assertRaisesRegex(Exception, "(?s)good_row fails too.*ZeroDivision"):
            self.mapped(load, 1, good_row={"id": 5}, bad_row_errors=(Exception,)).collect()

    def test_a_wrong_argument_is_named_on_the_driver(self):
        load, numbers = model(self.mark), self.spark.range(1)
        for error, arguments in {
            "max_bad_rows is -1": {"max_bad_rows": -1},
            "make_function must be a function": {"make_function": "load"},
            "_bad_row that is not from one earlier call": {"df": numbers.toDF("_BAD_ROW")},
            "schema already has": {"schema": "_bad_row int"},
            "schema 'id lung' can't be read": {"schema": "id lung"},
            "bad_row_errors is 'OSError'": {"bad_row_errors": "OSError"},
            r"bad_row_errors is \(OSError\(\),\)": {"bad_row_errors": (OSError(),)},
            "timeout is 0": {"timeout": 0},
            "timeout is '30s'": {"timeout": "30s"},
            "timeout is nan": {"timeout": float("nan")},
            "batch_size is 0": {"batch_size": 0},
            "batch_size is 2.5": {"batch_size": 2.5},
            "keys .'id'., but is .'ID'.": {"good_row": {"ID": 1}},
            "good_row must be a dict": {"good_row": [1]},
            "good_row doesn't fit df.*struct<id:bigint>": {"good_row": {"id": "one"}},
        }.items():
            with self.subTest(error), self.assertRaisesRegex((TypeError, ValueError), error):
                gpu_guard.map_batches(
                    **{"df": numbers, "make_function": load, "schema": SCHEMA, **arguments}
                )

    def test_a_result_that_does_not_fit_the_schema_is_named(self):
        for error, schema in {
            "twice: int64. don't fit struct<id:bigint,thrice:bigint>": "id long, thrice long",
            "twice: int64. don't fit .*twice:array<int>": "id long, twice array<int>",
        }.items():
            with self.subTest(error), self.assertRaisesRegex(Exception, error):
                gpu_guard.map_batches(self.spark.range(1), model(self.mark), schema).collect()


class WithNoTimeout(Kinds, OnCluster):
    settings = {"spark.gpuGuard.stall.timeout": "2s"}
    test_each_kind_costs_its_row_and_only_a_fault_is_an_incident = None

    def test_the_stall_warning_names_the_rows_of_the_call(self):
        mark = self.mark

        def wait():
            with open(mark + ".pipe") as pipe:
                pipe.read()

        def release():
            try:
                until(lambda: "rows 25000 to 25099" in self.driver_log())
            finally:
                pathlib.Path(mark + ".pipe").write_text("")

        os.mkfifo(mark + ".pipe")
        threading.Thread(target=release).start()
        self.bad_rows((), model(mark, lambda ids: 25_050 in ids, wait), 50_000, batch_size=100)
        self.assertRegex(self.driver_log(), "(?s)rows 25000 to 25099.*in wait")


class ThroughConnect(Kinds, OnConnect):
    pass
