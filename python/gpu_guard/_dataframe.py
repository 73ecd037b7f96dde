"""map_batches on the driver: checks the arguments and builds the query."""

from __future__ import annotations

import contextlib
import math
import numbers
import uuid
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Callable

if TYPE_CHECKING:
    import pandas
    from pyspark.sql import DataFrame
    from pyspark.sql.types import StructType


def map_batches(
    df: DataFrame,
    make_function: Callable[[], Callable[[pandas.DataFrame], pandas.DataFrame]],
    schema: StructType | str,
    max_bad_rows: int = 10,
    *,
    bad_row_errors: type[BaseException] | Iterable[type[BaseException]] = (),
    timeout: float | None = None,
    batch_size: int | None = None,
    good_row: Mapping[str, Any] | None = None,
) -> DataFrame:
    """Like mapInPandas, but a row that faults, crashes, raises or hangs costs only that row.

    `make_function()` loads the model, and returns a function from one pandas DataFrame to another
    that has the columns of `schema`. Both run in a child process of the Python worker.

    The result has one more column, `_bad_row`, which is null in ordinary rows. A bad row has nulls
    everywhere else, and `_bad_row` is a struct of `row`, `error` and `incident`.

    max_bad_rows: the job fails if one partition has more.
    bad_row_errors: a row that raises one of these types alone is a bad row.
    timeout: the seconds that one call of the function may take. Loading the model doesn't count.
    batch_size: the most rows in one call.
    good_row: input values that are known to work. They show that the GPU is sound when no other
        row can, and are never in the result.
    """
    # Here, so that a process which only calls verify() needs none of these.
    from pyspark import cloudpickle

    from gpu_guard._columns import Columns
    from gpu_guard._task import Call

    if not callable(make_function):
        raise TypeError(f"make_function must be a function, not {type(make_function).__name__}")
    outputs = _parse(df, schema)
    columns = Columns(df.schema, outputs)
    conf = _conversion_settings(df)
    call = Call(
        id=uuid.uuid4().hex,
        inputs=columns.inputs.names,
        outputs=outputs,
        conf=conf,
        max_bad_rows=_whole_number("max_bad_rows", max_bad_rows, least=0),
        timeout=math.inf if timeout is None else _seconds(timeout),
        batch_size=None if batch_size is None else _whole_number("batch_size", batch_size, least=1),
        good_row=None if good_row is None else _as_batch(good_row, columns.inputs, conf),
        bad_row_errors=cloudpickle.dumps(_exception_types(bad_row_errors)),
        make_function=cloudpickle.dumps(make_function),
    )
    flat = columns.flatten(df).mapInArrow(lambda batches: call.run(batches), columns.flat_schema())
    return columns.restore(flat)


def _parse(df: DataFrame, schema: StructType | str) -> Any:
    if not isinstance(schema, str) and not hasattr(schema, "fields"):
        raise TypeError(f"schema must be a StructType or a DDL string, not {type(schema).__name__}")
    try:
        return df.sparkSession.createDataFrame([], schema).schema
    except Exception as error:
        raise ValueError(f"schema {schema!r} can't be read: {error}") from error


def _conversion_settings(df: DataFrame) -> dict[str, str]:
    from gpu_guard._frames import SETTINGS

    conf = {}
    for key in SETTINGS.values():
        with contextlib.suppress(Exception):  # This release of Spark doesn't have the setting.
            conf[key] = df.sparkSession.conf.get(key)
    return conf


def _whole_number(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < least:
        raise ValueError(f"{name} is {value!r}, but must be a whole number, {least} or more")
    return int(value)


def _seconds(timeout: Any) -> float:
    if isinstance(timeout, bool) or not isinstance(timeout, numbers.Real) or not float(timeout) > 0:
        raise ValueError(f"timeout is {timeout!r}, but must be a number of seconds, more than 0")
    return float(timeout)


def _exception_types(errors: Any) -> tuple[type[BaseException], ...]:
    types = tuple(errors) if isinstance(errors, Iterable) else (errors,)
    if not all(isinstance(one, type) and issubclass(one, BaseException) for one in types):
        raise TypeError(
            f"bad_row_errors is {errors!r}, but must be exception types, such as (OSError,)"
        )
    return types


def _as_batch(good_row: Any, inputs: Any, conf: dict[str, str]) -> Any:
    import pandas

    from gpu_guard._frames import SETTINGS, Frames

    values = good_row.asDict(True) if hasattr(good_row, "asDict") else good_row
    if not isinstance(values, Mapping) or set(values) != set(inputs.names):
        given = list(values) if isinstance(values, Mapping) else type(values).__name__
        raise ValueError(f"good_row must be a dict with the keys {inputs.names}, but is {given}")
    try:
        strict = Frames(inputs, {**conf, SETTINGS["safecheck"]: "true"})
        row = [values[name] for name in inputs.names]
        return strict.to_arrow(pandas.DataFrame([row]))
    except Exception as error:
        raise ValueError(f"good_row doesn't fit df. {error}") from error
