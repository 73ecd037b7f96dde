"""Seeded nested schemas, and values for them."""

import datetime
import decimal

from harness import SPARK
from pyspark.sql import types

ZONES = ["UTC", "America/New_York", "Asia/Kolkata", "Australia/Lord_Howe"]
NOON = datetime.datetime(2024, 6, 1, 12)
# Around New York's changes of the clock, and before 1970.
TIMES = [NOON, datetime.datetime(2024, 11, 3, 5, 30, 0, 7), datetime.datetime(1969, 3, 10, 7)]
ATOMS = {
    types.BooleanType(): [True, False],
    types.ByteType(): [-128, 7],
    types.IntegerType(): [0, -(2**31)],
    types.LongType(): [1, 2**53 + 1, -(2**60) - 1],
    types.FloatType(): [0.5, float("inf")],
    types.DoubleType(): [0.1, float("nan"), -0.0],
    types.DecimalType(5, 2): [decimal.Decimal("123.45"), decimal.Decimal("-0.01")],
    types.StringType(): ["", "żółw 🐢"],
    types.BinaryType(): [bytearray(), bytearray(b"\x00\xff")],
    types.DateType(): [datetime.date(2024, 2, 29), datetime.date(1900, 1, 1)],
    types.DayTimeIntervalType(): [datetime.timedelta(days=-1, microseconds=1)],
    types.TimestampType(): [time.replace(tzinfo=datetime.timezone.utc) for time in TIMES],
    **({types.TimestampNTZType(): TIMES} if SPARK >= (3, 4) else {}),
}


def random_type(rng, depth=0):
    # PySpark 3.3 returns no struct, and no timestamp inside another type.
    nests = SPARK > (3, 3)
    kind = rng.choice(["atom", "time", "array", "map", "struct"][: 5 if depth < 2 else 2])
    if kind == "array":
        return types.ArrayType(random_type(rng, depth + 1))
    if kind == "map":
        return types.MapType(types.StringType(), random_type(rng, depth + 1))
    if kind == "struct" and nests:
        return types.StructType([types.StructField(n, random_type(rng, depth + 1)) for n in "ab"])
    atom = types.TimestampType() if kind == "time" else rng.choice(list(ATOMS))
    return types.LongType() if atom == types.TimestampType() and depth and not nests else atom


def random_value(rng, kind, nulls):
    if rng.random() < nulls:
        return None
    if isinstance(kind, types.ArrayType):
        return [random_value(rng, kind.elementType, nulls) for _ in range(rng.randrange(3))]
    if isinstance(kind, types.MapType):
        return {key: random_value(rng, kind.valueType, nulls) for key in "kl"[: rng.randrange(3)]}
    if isinstance(kind, types.StructType):
        return tuple(random_value(rng, field.dataType, nulls) for field in kind)
    return rng.choice(ATOMS[kind])
