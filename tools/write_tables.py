"""Writes the table reader's test files with pandas and PyArrow. Run it in internal/format/table/testdata."""

import datetime
import decimal
import json
import math
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

rows: list[dict[str, Any]] = [
    {"id": "007", "count": 1, "score": 0.1 + 0.2, "single": 0.1, "right": True, "probs": [0.25, 0.75]},
    {"id": "9007199254740993", "count": -2, "score": math.nan, "single": 1.125, "right": False},
    {"id": 'é "x"\ny', "count": 2**53 + 1, "score": 1e-5, "single": -math.inf, "right": True, "probs": []},
]
rows[0] |= {"usage": None, "steps": [{"logprob": -0.5}, {"logprob": -1e-7}]}
rows[1] |= {"usage": {"tokens": 12.0}, "steps": [{"logprob": -2.0}]}
rows[2] |= {"usage": {"tokens": 3.5, "cache": {"name": "warm"}}}

with open("log.jsonl", "w", encoding="utf-8") as file:
    file.writelines(json.dumps(row) + "\n" for row in rows)

table = pa.Table.from_pylist(rows)
table = table.set_column(3, "single", table["single"].cast(pa.float32()))
pq.write_table(table, "log.parquet")
pq.write_table(
    table, "log-v2.parquet", compression="zstd", data_page_version="2.0", use_dictionary=False, row_group_size=2
)

frame = pd.json_normalize(rows).drop(columns=["usage", "steps"]).astype({"single": "float32"})
frame["steps.logprob"] = [[step["logprob"] for step in row["steps"]] if "steps" in row else None for row in rows]
frame.to_csv("log.csv", index=False)

types = {
    "day": [datetime.date(2024, 2, 29)],
    "time": [datetime.datetime(2024, 2, 29, 12, 30, 0, 250000, datetime.UTC)],
    "price": [decimal.Decimal("-1.50")],
    "big": pa.array([2**64 - 1], pa.uint64()),
    "small": pa.array([-3], pa.int8()),
    "half": np.array([0.5], np.float16),
    "kind": pa.array(["cat"]).dictionary_encode(),
    "words": [["a", "b"]],
    "grid": [[[1], [2]]],
    "nothing": [None],
    "pair": pa.array([[1, 2]], pa.list_(pa.float32(), 2)),
}
pq.write_table(pa.table(types), "types.parquet", compression="gzip")
