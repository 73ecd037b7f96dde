"""Turns Arrow batches into pandas DataFrames and back, with the serializer of mapInPandas."""

from __future__ import annotations

import inspect
from typing import Any, Callable

import pandas
import pyarrow
import pyspark
from pyspark.sql.pandas.serializers import ArrowStreamPandasUDFSerializer
from pyspark.sql.pandas.types import to_arrow_type

# By the name of the argument that PySpark's worker makes of each.
SETTINGS = {
    "timezone": "spark.sql.session.timeZone",
    "safecheck": "spark.sql.execution.pandas.convertToArrowArraySafely",
    "assign_cols_by_name": "spark.sql.legacy.execution.pandas.groupedMap.assignColumnsByName",
    "prefers_large_types": "spark.sql.execution.arrow.useLargeVarTypes",
    "int_to_decimal_coercion_enabled": (
        "spark.sql.execution.pythonUDF.pandas.intToDecimalCoercionEnabled"
    ),
}


class Frames:
    def __init__(self, outputs: Any, conf: dict[str, str]) -> None:
        """`conf` has those of SETTINGS that this release of Spark knows."""
        options: dict[str, Any] = {
            name: conf.get(key, "").strip().lower() == "true" for name, key in SETTINGS.items()
        }
        options.update(
            timezone=conf[SETTINGS["timezone"]],
            df_for_struct=True,
            arrow_cast=tuple(map(int, pyspark.__version__.split(".")[:2])) >= (4, 1),
        )
        self._schema = outputs
        self._serializer = _call(ArrowStreamPandasUDFSerializer, **options)
        self.output_type = _call(to_arrow_type, dt=outputs, **options)

    def to_pandas(self, batch: Any) -> Any:
        rows = pyarrow.StructArray.from_arrays(batch.columns, fields=list(batch.schema))
        column = pyarrow.chunked_array([rows])
        return _call(self._serializer.arrow_to_pandas, arrow_column=column, idx=0)

    def to_arrow(self, frame: Any) -> Any:
        if not isinstance(frame, pandas.DataFrame):
            raise TypeError(f"The function returned {type(frame).__name__}, no pandas DataFrame")
        try:
            rows = self._serializer._create_batch([(frame, self.output_type)]).column(0)
        except Exception as error:
            columns = ", ".join(f"{name}: {dtype}" for name, dtype in frame.dtypes.items())
            raise ValueError(
                f"The columns ({columns}) don't fit {self._schema.simpleString()}:"
                f" {type(error).__name__}: {error}"
            ) from error
        return pyarrow.RecordBatch.from_arrays(
            rows.flatten(), schema=pyarrow.schema(list(rows.type))
        )


def _call(function: Callable[..., Any], **arguments: Any) -> Any:
    """Each release of PySpark takes more of these arguments."""
    taken = inspect.signature(function).parameters
    return function(**{name: value for name, value in arguments.items() if name in taken})
