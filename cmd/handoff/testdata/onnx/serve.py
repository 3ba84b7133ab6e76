"""Serves each exported folder with ONNX Runtime, and holds it to what `handoff predict` decided.

For each folder cases/NAME there are export.json, which `export --json` printed, and decisions.jsonl.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import pandas as pd
from numpy.typing import NDArray

TOLERANCE = 1e-4
ROUNDING = 1e-5
TABLE = pd.read_csv("test.csv")
LOG = pd.read_json("test.jsonl", lines=True, precise_float=True)


def column_values(column: dict[str, Any]) -> Any:
    name, _, statistic = column["name"].partition(": ")
    values = (TABLE if name in TABLE else LOG)[name].tolist()
    if "categories" in column:
        return [column["categories"].index(v) if v in column["categories"] else -1 for v in values]
    if statistic in ("summed", "mean"):
        return (np.sum if statistic == "summed" else np.mean)(values, axis=1)
    if statistic:
        share = float(statistic.split()[-1].rstrip("%")) / 100
        return [sorted(tokens)[int(share * len(tokens))] for tokens in values]
    return values


def input_of(session: Any, metadata: dict[str, Any]) -> NDArray[Any]:
    """Builds a file's input from its metadata alone."""
    (spec,) = session.get_inputs()
    if spec.type == "tensor(uint8)":
        return np.asarray(np.load("test_x.npy"))
    if "words" in metadata:
        tokens = np.zeros((len(TABLE), spec.shape[1]), np.int64)
        for row, note in enumerate(TABLE.note):
            words = note.split()
            tokens[row, : len(words)] = [metadata["words"].index(w) + 2 if w in metadata["words"] else 1 for w in words]
        return tokens
    if "columns" in metadata:
        return np.column_stack([column_values(c) for c in metadata["columns"]]).astype(np.float32)
    name = metadata["stages"][metadata["stage"]]
    if name == "sure":
        return np.array(pd.read_csv("sure-test.csv")[["confidence"]], np.float32)
    return np.array(np.load("theirs-test.npy") if name == "theirs" else LOG[name + ".probabilities"].tolist(), np.float32)


def run(path: Path) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    """Returns a file's metadata, and its outputs with an axis of tasks."""
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    metadata = {key: json.loads(text) for key, text in session.get_modelmeta().custom_metadata_map.items()}
    x = input_of(session, metadata)
    outputs = dict(zip((o.name for o in session.get_outputs()), session.run(None, {"input": x}), strict=True))
    assert session.run(["next"], {"input": x[:1]})[0].shape == (1, *outputs["next"].shape[1:])
    return metadata, {name: v if "tasks" in metadata else v[:, None] for name, v in outputs.items()}


def check(folder: Path) -> bool:
    stages = {}
    for path in folder.glob("*.onnx"):
        metadata, outputs = run(path)
        stages[metadata["stage"]] = outputs
    policies = json.loads((folder / "export.json").read_text())["policies"]
    decisions = [json.loads(line) for line in (folder / "decisions.jsonl").read_text().splitlines()]
    worst, near, wrong = 0.0, 0, 0
    for i, want in enumerate(decisions):
        cell = divmod(i, len(policies))
        policy = policies[cell[1]]["policy"]
        stage = -1 if -1 in stages else int(np.atleast_1d(metadata["first"])[cell[1]])
        scores, margin = [], np.inf
        while stage in stages:
            scores.append(float(stages[stage]["score"][cell]))
            steps = [policy.get("route"), *policy.get("steps", []), None, None, None]
            bounds = [float(b[side]) for b in steps[stage + 1] or [] for side in ("above", "at_most")]
            margin = min([margin, *(abs(scores[-1] - bound) for bound in bounds if np.isfinite(bound))])
            if (ask := int(stages[stage]["next"][cell])) < 0:
                break
            stage = ask
        if metadata["stages"][stage] != want["stage"]:
            near, wrong = near + (margin < ROUNDING), wrong + (not margin < ROUNDING)
            continue
        if want["score"] is not None and scores[0] != float(want["score"]):
            worst = np.maximum(worst, abs(scores[0] - float(want["score"])))
        if want["answer"] is not None and "classes" in metadata and "probabilities" in stages.get(stage, {}):
            p = stages[stage]["probabilities"][cell]
            worst = np.max([worst, abs(p[metadata["classes"].index(want["answer"])] - want["confidence"]), abs(p.sum() - 1)])
        if "combined" in stages.get(0, {}) and stage > 0:  # the expert has always answered 1
            wrong += metadata["classes"][stages[0]["combined"][cell][1]] != want["answer"]
    answerers = len({d["stage"] for d in decisions})
    print(f"{folder.name}: {len(decisions)} decisions among {answerers} stages, {near} near and {wrong} wrong; off by {worst:.1e}")
    return bool(answerers > 1 and wrong == 0 and near <= len(decisions) / 100 and worst < TOLERANCE)


if __name__ == "__main__":
    onnxruntime.disable_telemetry_events()
    failed = [folder.name for folder in sorted(Path("cases").iterdir()) if not check(folder)]
    sys.exit(f"these differ: {failed}" if failed else 0)
