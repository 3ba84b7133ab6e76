"""Checks each NAME.onnx of a folder, runs it on NAME.input.npy, and saves NAME.output.npy."""

import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime


def main(folder: Path) -> None:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    for path in folder.glob("*.onnx"):
        onnx.checker.check_model(path, full_check=True)
        session = onnxruntime.InferenceSession(path, options)
        examples = np.load(path.with_suffix(".input.npy"))
        if examples.dtype == np.int32:
            examples = examples.astype(np.int64)
        parts = [session.run(None, {"input": part})[0] for part in (examples[:1], examples[1:])]
        np.save(path.with_suffix(".output.npy"), np.concatenate(parts))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
