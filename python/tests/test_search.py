"""The search for bad rows, over a model of a process. A row is its own position."""

import contextlib
import random
import unittest

from gpu_guard._batch_size import BatchSize
from gpu_guard._failures import Fault, MapBatchesError, NoRowToBlame, Raised, TimedOut
from gpu_guard._search import ROWS_TO_FIND_A_GOOD_ONE, BadRow, Search

FAULT = Fault("simulated")
HANG = TimedOut("simulated")
LISTED = Raised("OSError", "simulated", "Traceback of OSError", is_listed=True)
UNLISTED = Raised("KeyError", "simulated", "Traceback of KeyError", is_listed=False)


class Model:
    """Gives each row `row % 3` output rows, so some have none. It takes the findings too."""

    def __init__(self, fails):
        self.good_row = None
        self.size = BatchSize()
        self.fails = fails
        self.loads = 1
        self.whole_timeouts = 0
        self.calls = []
        self.bad = []
        self.sizes_that_worked = []

    def run(self, rows, hurried=False, by_itself=False):
        self.calls.append(rows)
        failure = self.fails(rows)
        if failure:
            self.loads += failure.costs_a_load
            self.whole_timeouts += failure is HANG and not hurried
            raise failure.with_traceback(None)
        return [row for row in rows for _ in range(row % 3)]

    def bad_row(self, bad):
        self.bad.append(bad.row[0])

    def rows_succeeded_after(self, failure, size_that_worked):
        self.sizes_that_worked.append(size_that_worked)


def run(model, rows, size, limit=10, batch_size=None, good_row=None):
    """Returns the output in order, with each bad row as a string."""
    search = Search(model, model, limit, batch_size, good_row)
    flat = []
    for start in range(0, rows, size):
        for result in search.results_of(range(start, min(rows, start + size))):
            flat += [f"bad {result.row[0]}"] if isinstance(result, BadRow) else result
    search.finish()
    return flat


def expected(rows, bad):
    return [
        out for row in range(rows) for out in ([f"bad {row}"] if row in bad else [row] * (row % 3))
    ]


def any_of(bad, failure=FAULT):
    return lambda rows: any(row in rows for row in bad) and failure


class Properties(unittest.TestCase):
    def test_every_row_is_accounted_for_once_and_only_bad_rows_are_bad(self):
        for seed in range(3000):
            rng = random.Random(seed)
            rows, size = rng.randint(1, 400), rng.choice([1, 2, 3, 7, 50, 1000])
            places = rng.sample(range(rows), rng.randint(0, min(10, rows - 1)))
            bad = {row: rng.choice([FAULT, HANG, LISTED]) for row in places}
            chance, largest = rng.choice([0, 0.02, 0.3]), rng.choice([1, 5, 30, 1000, 1000])
            too_large = rng.choice([FAULT, HANG, LISTED, UNLISTED])
            batch_size, last = rng.choice([None, None, 1, 16]), [False]

            # Two chance faults in a row on one row are what the rule calls a bad row.
            def fails(some, rng=rng, bad=bad, chance=chance, most=(largest, too_large), last=last):
                certain = len(some) > most[0] and most[1]
                certain = certain or next((bad[row] for row in sorted(bad) if row in some), None)
                last[0] = not certain and not last[0] and rng.random() < chance
                return certain or (last[0] and rng.choice([FAULT, HANG, LISTED]))

            model = Model(fails)
            with self.subTest(seed=seed):
                self.assertEqual(run(model, rows, size, 20, batch_size), expected(rows, bad))
                self.assertEqual(model.bad, sorted(bad))
                self.assertLessEqual(max(map(len, model.calls)), batch_size or size)

    def test_a_gpu_that_breaks_at_any_call_makes_no_bad_row(self):
        for seed in range(1000):
            rng = random.Random(seed)
            bad, healthy_calls = {rng.randrange(300)}, rng.randrange(12)
            model, failure = Model(None), rng.choice([FAULT, HANG, LISTED])
            model.fails = lambda rows, m=model, b=bad, n=healthy_calls, f=failure: (
                (len(m.calls) > n and f) or any_of(b)(rows)
            )
            with self.subTest(seed=seed), self.assertRaises(NoRowToBlame):
                run(model, 300, rng.choice([1, 10, 25]), 1000)
            self.assertLessEqual(set(model.bad), bad)
            self.assertLess(model.loads, 4 * ROWS_TO_FIND_A_GOOD_ONE)

    def test_a_gpu_that_faults_in_one_call_of_five_makes_no_bad_row(self):
        for seed in range(300):
            rng = random.Random(seed)
            model = Model(lambda _, r=rng: r.random() < 0.2 and FAULT)
            with contextlib.suppress(NoRowToBlame):
                self.assertEqual(len(run(model, 30_000, 10_000)), 30_000)
            self.assertEqual(model.bad, [], f"seed {seed}")


class Costs(unittest.TestCase):
    PLACES = (0, 1, 99, 100, 5000, 9999, 10_000, 19_999)

    def with_one_bad_row(self, failure):
        for row in self.PLACES:
            model = Model(any_of({row}, failure))
            self.assertEqual(run(model, 20_000, 10_000), expected(20_000, {row}))
            self.assertEqual(model.sizes_that_worked, [])
            yield model

    def test_a_row_that_faults_costs_four_loads_wherever_it_is(self):
        for model in self.with_one_bad_row(FAULT):
            self.assertEqual(model.loads, 1 + 4)
            self.assertLess(len(model.calls), 210)

    def test_a_row_that_hangs_costs_two_whole_timeouts(self):
        for model in self.with_one_bad_row(HANG):
            self.assertEqual((model.whole_timeouts, model.loads), (2, 1 + 4))

    def test_a_row_that_raises_costs_no_load_and_few_calls(self):
        for model in self.with_one_bad_row(LISTED):
            self.assertEqual(model.loads, 1)
            self.assertLess(len(model.calls), 40)

    def test_finished_batches_are_not_run_again(self):
        model = Model(any_of({25}))
        run(model, 30, 10)
        self.assertEqual([rows for rows in model.calls if rows[0] < 20], [range(10), range(10, 20)])

    def test_a_bug_that_hits_every_row_fails_soon_whatever_the_limit(self):
        for size in (1, 10_000):
            for failure, calls in ((FAULT, 35), (LISTED, 50 if size == 1 else 12), (UNLISTED, 4)):
                model = Model(lambda _, f=failure: f)
                text = "on row" if failure is UNLISTED else "each of the 11 rows .* hits every row"
                with self.assertRaisesRegex(MapBatchesError, text):
                    run(model, 100_000, size, limit=10**6)
                self.assertLessEqual(len(model.calls), calls)

    def test_results_leave_batch_by_batch(self):
        model = Model(any_of({3}))
        self.assertTrue(Search(model, model, 10).results_of(range(10)))


class Sizes(unittest.TestCase):
    def failing_calls(self, largest, failure):
        model = Model(lambda rows: len(rows) > largest and failure)
        self.assertEqual(run(model, 200_000, 10_000), expected(200_000, ()))
        self.assertTrue(all(size <= largest for size in model.sizes_that_worked))
        return model, sum(len(rows) > largest for rows in model.calls)

    def test_a_function_that_faults_on_large_batches_keeps_to_the_size_that_works(self):
        for largest, size in ((100, 100), (64, 50)):
            model, failures = self.failing_calls(largest, FAULT)
            self.assertLessEqual(failures, 3)
            self.assertEqual(model.sizes_that_worked[0], size)

    def test_a_function_that_raises_on_large_batches_gets_over_half_of_what_it_takes(self):
        model, failures = self.failing_calls(50, UNLISTED)
        self.assertLessEqual(failures, 10)
        self.assertEqual((model.loads, model.sizes_that_worked), (1, [40]))

    def test_one_failure_that_no_row_explains_leaves_the_size_alone(self):
        by_chance = Model(None)
        by_chance.fails = lambda _: len(by_chance.calls) == 1 and FAULT
        # As when one image has another shape than the rest.
        in_company = Model(lambda rows: 0 in rows and len(rows) > 1 and UNLISTED)
        for model in (by_chance, in_company):
            self.assertEqual(run(model, 1000, 100), expected(1000, ()))
            self.assertEqual(len(model.calls[-1]), 100)

    def test_batches_grow_again_to_a_size_that_has_worked(self):
        model = Model(lambda rows: rows[0] == 100 and len(rows) == 100 and FAULT)
        run(model, 10_000, 100)
        self.assertEqual((len(model.calls[-1]), model.loads), (100, 3))
        self.assertIn(20, map(len, model.calls))


class Limits(unittest.TestCase):
    def test_many_bad_rows_at_the_start_are_found(self):
        for failure in (FAULT, LISTED):
            model = Model(any_of(range(50), failure))
            self.assertEqual(run(model, 200, 200, limit=50), expected(200, range(50)))

    def test_the_limit_counts_every_kind_together(self):
        kinds = {0: LISTED, 5: HANG, 9: FAULT}
        for limit in (0, 2):
            model = Model(lambda rows: next((kinds[row] for row in kinds if row in rows), None))
            with self.assertRaisesRegex(MapBatchesError, f"{limit + 1} bad rows in the first"):
                run(model, 100, 100, limit)

    def test_an_exception_that_is_not_listed_names_its_row_and_has_its_traceback(self):
        with self.assertRaisesRegex(MapBatchesError, "(?s)on row 4242 .*Traceback of KeyError"):
            run(Model(any_of({4242}, UNLISTED)), 10_000, 1000)

    def test_a_partition_of_one_bad_row_needs_a_row_that_is_known_to_work(self):
        for failure in (FAULT, HANG, LISTED):
            model = Model(any_of({0}, failure))
            with self.assertRaisesRegex(NoRowToBlame, "pass good_row"):
                run(model, 1, 1)
            self.assertEqual(run(model, 1, 1, good_row=range(7, 8)), ["bad 0"])

    def test_a_row_that_needs_no_gpu_does_not_stand_in_for_good_row(self):
        model = Model(lambda rows: list(rows) != [0] and FAULT)
        with self.assertRaisesRegex(NoRowToBlame, "good_row fails too"):
            run(model, 4, 1, good_row=range(7, 8))
        self.assertEqual(model.bad, [])

    def test_a_function_that_takes_no_single_row_makes_no_row_bad(self):
        model = Model(lambda rows: (len(rows) == 1 or 50 in rows) and LISTED)
        with self.assertRaises(NoRowToBlame):
            run(model, 100, 10)
        self.assertEqual(model.bad, [])
