"""The SQL that takes a DataFrame to the flat columns that _task.py describes, and back."""

from __future__ import annotations

from typing import Any

from pyspark.sql.types import IntegerType, StringType, StructField, StructType

BAD_ROW = "_bad_row"
CALLS = "gpu_guard.calls"


class Columns:
    """In a chain of calls, `_bad_row.row` has the input columns of all of them, matched by name."""

    def __init__(self, schema: Any, outputs: Any) -> None:
        if any(name.lower() == BAD_ROW for name in outputs.names):
            raise ValueError(f"schema already has a column named {BAD_ROW}. Drop or rename it.")
        self._outputs = outputs
        self._numbered = [f"c{i}" for i in range(len(schema))]
        own = {c: f for c, f in zip(self._numbered, schema) if f.name.lower() != BAD_ROW}
        marked = [(c, f) for c, f in zip(self._numbered, schema) if c not in own]
        self.inputs = StructType(list(own.values()))
        # By flat column: its field in _bad_row.row, and the SQL for its value.
        self._row = [(field, column) for column, field in own.items()]
        self._marks = ["CAST(NULL AS STRING)", "CAST(NULL AS STRING)", "CAST(NULL AS INT)"]
        self._call = 1
        if marked:
            self._follow_earlier_calls(marked)
        if not own:
            raise ValueError("df has no column for the function to read")

    def _follow_earlier_calls(self, marked: list[tuple[str, Any]]) -> None:
        mark, field = marked[0]
        parts = getattr(field.dataType, "names", [])
        if len(marked) > 1 or parts[:3] != ["row", "error", "incident"]:
            raise ValueError(
                f"df already has a column named {BAD_ROW} that is not from one earlier call of"
                " map_batches. Rename it."
            )
        self._call = field.metadata.get(CALLS, 1) + 1
        call = f"{mark}.`call`" if "call" in parts else f"IF({mark} IS NULL, NULL, 1)"
        self._marks = [f"{mark}.error", f"{mark}.incident", call]
        for earlier in field.dataType["row"].dataType:
            value = f"{mark}.`row`.{_quoted(earlier.name)}"
            names = [own.name.lower() for own, _ in self._row]
            if earlier.name.lower() in names:
                place = names.index(earlier.name.lower())
                own, column = self._row[place]
                if own.dataType.simpleString() == earlier.dataType.simpleString():
                    self._row[place] = own, f"IF({mark} IS NULL, {column}, {value})"
                    continue
                self._row[place] = StructField(f"{own.name}_{self._call}", own.dataType), column
            self._row.append((earlier, value))

    def flatten(self, df: Any) -> Any:
        # mapInArrow would take a dot in a column's name for a field of a struct.
        values = [f"{value} AS in{i}" for i, (_, value) in enumerate(self._row)]
        marks = [
            f"{value} AS {name}" for value, name in zip(self._marks, ("error", "incident", "n"))
        ]
        return df.toDF(*self._numbered).selectExpr(*values, *marks)

    def flat_schema(self) -> Any:
        return StructType(
            [StructField(f"out{i}", field.dataType) for i, field in enumerate(self._outputs)]
            + [StructField(f"in{i}", field.dataType) for i, (field, _) in enumerate(self._row)]
            + [StructField("error", StringType()), StructField("incident", StringType())]
            + [StructField("n", IntegerType())]
        )

    def restore(self, flat: Any) -> Any:
        row = ", ".join(f"in{i} AS {_quoted(f.name)}" for i, (f, _) in enumerate(self._row))
        # Only in a chain, so that a single call's result still fits a table that it has written.
        call = f", coalesce(n, {self._call}) AS `call`" if self._call > 1 else ""
        result = flat.selectExpr(
            *(f"out{i} AS {_quoted(name)}" for i, name in enumerate(self._outputs.names)),
            f"IF(error IS NULL, NULL, struct(struct({row}) AS `row`, error, incident{call}))"
            f" AS {BAD_ROW}",
        )
        return result.withMetadata(BAD_ROW, {CALLS: self._call}) if call else result


def _quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"
