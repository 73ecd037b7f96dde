"""The search for bad rows, over a model of a process. A row is its own position."""

import random
import unittest

from gpu_guard._search import (
    ROWS_TO_FIND_A_GOOD_ONE,
    BadRow,
    Fault,
    GpuIsUnusable,
    Search,
    TooManyBadRows,
)


class Model:
    """Gives each row `row % 3` output rows, so some have none."""

    def __init__(self, faults):
        self.good_row = None
        self.faults = faults
        self.loads = 1
        self.calls = []

    def run(self, rows):
        self.calls.append(rows)
        if self.faults(rows):
            self.loads += 1
            raise Fault("simulated")
        return [row for row in rows for _ in range(row % 3)]


def batches_of(rows, size):
    return (range(start, min(rows, start + size)) for start in range(0, rows, size))


def run(model, rows, size, limit=10, reports=None):
    """Returns the output in order, with each bad row as a string."""
    reports = [] if reports is None else reports
    search = Search(model, limit, lambda _, position: reports.append(position))
    flat = []
    for result in search.results(batches_of(rows, size)):
        flat += [f"bad {result.row[0]}"] if isinstance(result, BadRow) else result
    return flat


def expected(rows, bad):
    return [
        out for row in range(rows) for out in ([f"bad {row}"] if row in bad else [row] * (row % 3))
    ]


def any_of(bad):
    return lambda rows: any(row in rows for row in bad)


class Properties(unittest.TestCase):
    def test_every_row_is_accounted_for_once_and_only_bad_rows_are_bad(self):
        for seed in range(3000):
            rng = random.Random(seed)
            rows, size = rng.randint(1, 400), rng.choice([1, 2, 3, 7, 50, 1000])
            bad = set(rng.sample(range(rows), rng.randint(0, min(10, rows - 1))))
            chance, largest = rng.choice([0, 0.02, 0.3]), rng.choice([1, 5, 30, 1000, 1000])
            last = [False]

            # Two chance faults in a row on one row are what the rule calls a bad row.
            def faults(some, rng=rng, bad=bad, chance=chance, largest=largest, last=last):
                certain = any_of(bad)(some) or len(some) > largest
                last[0] = not certain and not last[0] and rng.random() < chance
                return certain or last[0]

            reports = []
            with self.subTest(seed=seed):
                self.assertEqual(run(Model(faults), rows, size, 20, reports), expected(rows, bad))
                self.assertEqual([row for row in reports if row is not None], sorted(bad))

    def test_a_gpu_that_breaks_at_any_call_makes_no_bad_row(self):
        for seed in range(500):
            rng = random.Random(seed)
            bad, reports, healthy_calls = {rng.randrange(300)}, [], rng.randrange(12)
            model = Model(None)
            model.faults = lambda rows, m=model, b=bad, n=healthy_calls: (
                len(m.calls) > n or any_of(b)(rows)
            )
            with self.subTest(seed=seed), self.assertRaises(GpuIsUnusable):
                run(model, 300, rng.choice([1, 10, 25]), 1000, reports)
            self.assertLessEqual(set(reports) - {None}, bad)
            self.assertLess(model.loads, 4 * ROWS_TO_FIND_A_GOOD_ONE)

    def test_a_gpu_that_faults_in_one_call_of_five_makes_no_bad_row(self):
        for seed in range(300):
            rng, reports = random.Random(seed), []
            try:
                output = run(Model(lambda _, r=rng: r.random() < 0.2), 30_000, 10_000, 10, reports)
                self.assertEqual(len(output), 30_000)
            except GpuIsUnusable:
                pass
            self.assertLessEqual(set(reports), {None}, f"seed {seed}")


class Costs(unittest.TestCase):
    def test_a_bad_row_in_ten_thousand_costs_four_loads_wherever_it_is(self):
        for row in [0, 1, 99, 100, 5000, 9999, 10_000, 19_999]:
            model = Model(any_of({row}))
            self.assertEqual(run(model, 20_000, 10_000), expected(20_000, {row}))
            self.assertEqual(model.loads, 1 + 4)
            self.assertLess(len(model.calls), 210)

    def test_finished_batches_are_not_run_again(self):
        model = Model(any_of({25}))
        run(model, 30, 10)
        self.assertEqual([rows for rows in model.calls if rows[0] < 20], [range(10), range(10, 20)])

    def test_a_function_that_faults_on_large_batches_soon_gets_small_ones(self):
        model = Model(lambda rows: len(rows) > 64)
        self.assertEqual(run(model, 200_000, 10_000), expected(200_000, ()))
        self.assertLess(model.loads, 20)

    def test_batches_grow_again_after_a_chance_fault(self):
        model = Model(None)
        model.faults = lambda _: len(model.calls) == 1
        run(model, 10_000, 100)
        self.assertEqual(len(model.calls[-1]), 100)

    def test_a_bug_that_hits_every_row_fails_soon_whatever_the_limit(self):
        for size in (1, 10_000):
            model = Model(lambda _: True)
            with self.assertRaisesRegex(GpuIsUnusable, "each of the 11 rows .* hits every row"):
                run(model, 100_000, size, limit=10**6)
            self.assertLess(model.loads, 35)

    def test_results_leave_batch_by_batch(self):
        model = Model(any_of({3}))
        next(Search(model, 10, lambda *_: None).results(batches_of(10**9, 10)))
        self.assertLess(max(rows[-1] for rows in model.calls), 10)


class Limits(unittest.TestCase):
    def test_many_bad_rows_at_the_start_are_found(self):
        bad = set(range(50))
        self.assertEqual(run(Model(any_of(bad)), 200, 200, limit=50), expected(200, bad))

    def test_past_the_limit_it_says_how_many_and_which_error(self):
        for limit in (0, 2):
            with self.assertRaisesRegex(TooManyBadRows, f"{limit + 1} bad rows .* simulated"):
                run(Model(any_of({0, 5, 9})), 100, 100, limit)

    def test_a_partition_of_one_bad_row_needs_a_row_that_succeeded_in_an_earlier_task(self):
        model = Model(any_of({0}))
        with self.assertRaises(GpuIsUnusable):
            run(model, 1, 1)
        model.good_row = range(7, 8)
        self.assertEqual(run(model, 1, 1), ["bad 0"])
