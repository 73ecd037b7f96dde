"""Turns Arrow batches into pandas DataFrames and back, with the types that mapInPandas uses."""

from __future__ import annotations

from typing import Any

import pandas
import pyarrow
from pyspark.sql.pandas.types import to_arrow_schema


class Frames:
    def __init__(self, inputs: list[str], outputs: Any, time_zone: str) -> None:
        self._inputs = inputs
        self._outputs = outputs
        self._types = to_arrow_schema(outputs).types
        self._time_zone = time_zone

    def to_pandas(self, batch: Any) -> Any:
        frame = batch.to_pandas(date_as_object=True, use_threads=False)
        for field in batch.schema:
            if _has_a_time_zone(field.type):
                local = frame[field.name].dt.tz_convert(self._time_zone)
                frame[field.name] = local.dt.tz_localize(None)
            elif pyarrow.types.is_map(field.type):
                frame[field.name] = frame[field.name].map(dict, na_action="ignore")
        frame.columns = self._inputs
        return frame

    def to_arrow(self, frame: Any) -> Any:
        if not isinstance(frame, pandas.DataFrame):
            raise TypeError(f"The function returned {type(frame).__name__}, no pandas DataFrame")
        names = self._outputs.names
        if frame.shape == (0, 0):
            return pyarrow.RecordBatch.from_arrays(
                [pyarrow.array([], t) for t in self._types], names
            )
        if list(frame.columns) == list(range(len(names))):
            frame = frame.set_axis(names, axis=1)
        if sorted(map(str, frame.columns)) != sorted(names):
            raise ValueError(
                f"The function returned the columns {list(frame.columns)}, but schema has {names}"
            )
        columns = [
            self._column(frame[field.name], field, kind)
            for field, kind in zip(self._outputs, self._types)
        ]
        return pyarrow.RecordBatch.from_arrays(columns, names)

    def _column(self, series: Any, field: Any, kind: Any) -> Any:
        try:
            if isinstance(series.dtype, pandas.CategoricalDtype):
                series = series.astype(object)
            if pyarrow.types.is_timestamp(kind):
                series = pandas.to_datetime(series)
                if _has_a_time_zone(kind) and series.dt.tz is None:
                    series = series.dt.tz_localize(self._time_zone, ambiguous=False)
            elif pyarrow.types.is_map(kind):
                series = series.map(lambda m: list(m.items()) if isinstance(m, dict) else m)
            # Spark keeps microseconds, and any other loss of precision is an error.
            safe = not pyarrow.types.is_timestamp(kind)
            column = pyarrow.array(series, kind, from_pandas=True, safe=safe)
        except (pyarrow.ArrowException, TypeError, ValueError) as error:
            raise ValueError(
                f"The function's column {field.name!r} doesn't fit its type in schema,"
                f" {field.dataType.simpleString()}: {error}"
            ) from None
        return column.combine_chunks() if isinstance(column, pyarrow.ChunkedArray) else column


def _has_a_time_zone(kind: Any) -> bool:
    return bool(pyarrow.types.is_timestamp(kind) and kind.tz)
