#!/usr/bin/env python3
"""Compares Handoff's speed and memory on the CPU: training with PyTorch's, or inference with ONNX Runtime's.

The contestants run in turn, each in a fresh process with the same number of threads, so that a drift in the
machine's speed touches all of them. The result is a Markdown table of the rounds' medians and ranges.
The peers are tools/pytorch/time_training.py and time_onnxruntime.py. A first argument that ends in .py
replaces the former, and must take the same arguments and print the same JSON.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

PEERS = Path(__file__).resolve().parent / "pytorch"
BATCHES = {
    "resnet8": 128,
    "resnet56": 128,
    "wrn28-4": 32,
    "mobilenet_v2": 16,
    "efficientnet_b0": 16,
    "densenet121": 16,
}


@dataclass
class Contestant:
    """A command, and what its runs have measured."""

    name: str
    command: list[str]
    results: list[dict[str, Any]] = field(default_factory=list)

    def measure(self) -> None:
        output = subprocess.run(self.command, check=True, stdout=subprocess.PIPE, text=True).stdout
        self.results.append(json.loads(output))

    @property
    def rates(self) -> list[float]:
        return [result["images_per_second"] for result in self.results]

    @property
    def median(self) -> float:
        return statistics.median(self.rates)

    @property
    def peak_mib(self) -> int:
        return max(result.get("peak_rss_mib") or result["process_peak_rss_mib"] for result in self.results)

    def summary(self) -> str:
        digits = 0 if self.median >= 100 else 1
        return f"{self.median:.{digits}f} ({min(self.rates):.{digits}f}-{max(self.rates):.{digits}f})"


def compare(model: str, args: argparse.Namespace) -> tuple[list[str], str]:
    """Returns the cells of one model's row, and what ran."""
    batch = str(args.batch or BATCHES[model])
    size = ["--batch", batch, "--steps", str(args.steps)]
    bench = ["bench", "--device", "cpu", "--arch", model, *size, "--json", *(["--inference"] if args.inference else [])]
    ours = Contestant("handoff", [args.handoff, *bench])
    baselines = [Contestant("baseline", [args.baseline, *bench])] if args.baseline else []
    if args.inference:
        script = str(PEERS / "time_onnxruntime.py")
        peers = [Contestant("onnxruntime", [args.python, script, model, "--folder", args.onnx_folder, *size])]
    else:
        peers = [Contestant(m, [args.python, args.peer, model, "--modes", m, *size]) for m in args.modes.split(",")]
    for _ in range(args.rounds):
        for contestant in [ours, *baselines, *peers]:
            contestant.measure()
            print(f"{model}, {contestant.name}: {contestant.rates[-1]:.1f} images/s", file=sys.stderr)
    best = max(peers, key=lambda peer: peer.median)
    cells = [model, batch, ours.summary(), best.summary() + (f", {best.name}" if len(peers) > 1 else "")]
    cells += [f"{ours.median / best.median:.2f}", f"{ours.peak_mib} / {best.peak_mib}"]
    cells += [f"{ours.peak_mib / best.peak_mib:.2f}", *(f"{ours.median / b.median:.2f}" for b in baselines)]
    run, library = ours.results[0], best.results[0].get("library", args.peer)
    return cells, f"{run['device_name']}, {args.threads} threads, {run.get('kernels', 'unnamed')} kernels; {library}"


def parse_arguments() -> argparse.Namespace:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", help=f"of {', '.join(BATCHES)} (default: all)")
    parser.add_argument("--inference", action="store_true", help="compare the forward pass with ONNX Runtime's")
    parser.add_argument("--handoff", default="handoff", help="the binary to measure")
    parser.add_argument("--baseline", help="another build of Handoff, to give our speed over its own")
    parser.add_argument("--python", default=sys.executable, help="an interpreter that has the peers' libraries")
    parser.add_argument("--modes", default="nchw,nhwc", help="PyTorch's layouts, of which the fastest counts")
    parser.add_argument("--onnx-folder", help="keeps the exported models for the next comparison")
    parser.add_argument("--batch", type=int, help="images in a step (default: each model's usual number)")
    parser.add_argument("--threads", type=int, default=cores, help="for every contestant (default: all cores)")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each command")
    parser.add_argument("--steps", type=int, default=5, help="timed steps in a run")
    args = parser.parse_intermixed_args()
    own_peer = args.models and args.models[0].endswith(".py")
    args.peer = args.models.pop(0) if own_peer else str(PEERS / "time_training.py")
    if unknown := [model for model in args.models if model not in BATCHES]:
        parser.error(f"unknown model {unknown[0]}: choose from {', '.join(BATCHES)}")
    if min(args.rounds, args.steps, args.threads, 1 if args.batch is None else args.batch) < 1:
        parser.error("--rounds, --steps, --threads and --batch must be at least 1")
    return args


def print_row(cells: list[str]) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def main() -> None:
    args = parse_arguments()
    os.environ["GOMAXPROCS"] = os.environ["OMP_NUM_THREADS"] = str(args.threads)
    peer = "ONNX Runtime" if args.inference else "PyTorch"
    header = ["Model", "Batch", "Handoff, images/s", f"{peer}, images/s", "Speed ratio"]
    header += [f"Peak MiB, Handoff / {peer}", "Memory ratio", *(["Over the baseline"] if args.baseline else [])]
    print_row(header)
    print_row(["---"] * len(header))
    with tempfile.TemporaryDirectory() as folder:
        args.onnx_folder = args.onnx_folder or folder
        try:
            for model in args.models or BATCHES:
                cells, setting = compare(model, args)
                print_row(cells)
        except (OSError, subprocess.CalledProcessError) as error:
            sys.exit(f"compare_peer: {error}")
    print(f"\n{setting}")


if __name__ == "__main__":
    main()
