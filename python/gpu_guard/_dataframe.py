"""map_batches on the driver: checks the arguments and builds the query."""

from __future__ import annotations

import uuid
from typing import TYPE_CHECKING, Any, Callable

if TYPE_CHECKING:
    import pandas
    from pyspark.sql import DataFrame
    from pyspark.sql.types import StructType

BAD_ROW = "_bad_row"


def map_batches(
    df: DataFrame,
    make_function: Callable[[], Callable[[pandas.DataFrame], pandas.DataFrame]],
    schema: StructType | str,
    max_bad_rows: int = 10,
) -> DataFrame:
    """Runs a GPU function on each batch of rows, and sets aside the rows that kill its context.

    `make_function()` loads the model, and returns a function from one pandas DataFrame to another
    that has the columns of `schema`. Both run in a child process of the Python worker.

    The result has one more column, `_bad_row`, which is null in ordinary rows. A bad row has nulls
    everywhere else, and `_bad_row` is a struct of `row`, `error` and `incident`. The job fails if
    one partition has more than `max_bad_rows` of them.
    """
    # Here, so that a process which only calls verify() needs none of these.
    from pyspark import cloudpickle
    from pyspark.sql.types import StringType, StructField, StructType

    from gpu_guard._task import Job

    if isinstance(max_bad_rows, bool) or not hasattr(max_bad_rows, "__index__") or max_bad_rows < 0:
        raise ValueError(f"max_bad_rows is {max_bad_rows!r}, but must be a whole number, 0 or more")
    if not callable(make_function):
        raise TypeError(f"make_function must be a function, not {type(make_function).__name__}")
    outputs = _parse(df, schema)
    for what, fields in (("df", df.schema), ("schema", outputs)):
        if BAD_ROW in (name.lower() for name in fields.names):
            raise ValueError(f"{what} already has a column named {BAD_ROW}. Drop or rename it.")

    # Spark 3.3 takes no nested struct from Python, so a bad row travels as flat columns.
    flat = StructType(
        [StructField(f"out{i}", field.dataType) for i, field in enumerate(outputs)]
        + [StructField(f"in{i}", field.dataType) for i, field in enumerate(df.schema)]
        + [StructField("error", StringType()), StructField("incident", StringType())]
    )
    job = Job(
        key=uuid.uuid4().hex,
        make_function=cloudpickle.dumps(make_function),
        inputs=df.columns,
        outputs=outputs,
        time_zone=df.sparkSession.conf.get("spark.sql.session.timeZone"),
        max_bad_rows=int(max_bad_rows),
    )
    row = ", ".join(_renamed("in", df.schema))
    # mapInArrow would take a dot in a column's name for a field of a struct.
    numbered = df.toDF(*(f"in{i}" for i in range(len(df.columns))))
    return numbered.mapInArrow(lambda batches: job.run(batches), flat).selectExpr(
        *_renamed("out", outputs),
        f"IF(error IS NULL, NULL, struct(struct({row}) AS `row`, error, incident)) AS {BAD_ROW}",
    )


def _parse(df: DataFrame, schema: StructType | str) -> Any:
    if not isinstance(schema, str) and not hasattr(schema, "fields"):
        raise TypeError(f"schema must be a StructType or a DDL string, not {type(schema).__name__}")
    try:
        return df.sparkSession.createDataFrame([], schema).schema
    except Exception as error:
        raise ValueError(f"schema {schema!r} can't be read: {error}") from error


def _renamed(prefix: str, fields: StructType) -> list[str]:
    return [f"{prefix}{i} AS `{name.replace('`', '``')}`" for i, name in enumerate(fields.names)]
