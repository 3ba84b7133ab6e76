#!/usr/bin/env python3
"""Times ONNX Runtime's forward pass on the CPU, as `handoff bench --inference` times ours, and prints a line of JSON.

The model is PyTorch's, exported for one size of batch, and runs with all of ONNX Runtime's optimisations. The
batch is floats in memory already. Needs onnxruntime, and onnx, torch and torchvision to export a model.
"""

import argparse
import multiprocessing
import os
import warnings
from pathlib import Path

import numpy as np
import onnxruntime
import timing


def export(arch: str, batch: int, path: Path) -> None:
    import models  # only the exporting process pays for PyTorch
    import torch

    side, classes = timing.PROBLEMS[arch]
    torch.manual_seed(0)
    partial = path.with_suffix(".partial")
    warnings.simplefilter("ignore", DeprecationWarning)  # the newer exporter needs a further package
    example = (torch.randn(batch, 3, side, side),)
    torch.onnx.export(models.build(arch, classes).eval(), example, str(partial), input_names=["images"], dynamo=False)
    partial.rename(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, parents=[timing.arguments()])
    parser.add_argument("--folder", type=Path, required=True, help="where exported models are kept between runs")
    args = parser.parse_args()
    path = args.folder / f"{args.model}-{args.batch}.onnx"
    if not path.exists():
        args.folder.mkdir(parents=True, exist_ok=True)
        exporter = multiprocessing.get_context("spawn").Process(target=export, args=(args.model, args.batch, path))
        exporter.start()
        exporter.join()
        if exporter.exitcode != 0:
            raise SystemExit(f"{args.model} could not be exported")

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS", "0"))
    # Handoff flushes denormal numbers too, and an untrained network can be full of them.
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    session = onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    side, _ = timing.PROBLEMS[args.model]
    images = np.random.default_rng(0).standard_normal((args.batch, 3, side, side), dtype=np.float32)
    timing.report(
        lambda: float(session.run(None, {"images": images})[0].sum()), args, f"ONNX Runtime {onnxruntime.__version__}"
    )


if __name__ == "__main__":
    main()
