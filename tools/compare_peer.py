#!/usr/bin/env python3
"""Compares Handoff's training speed and memory on the CPU with a PyTorch script's.

The two run in turn, each in a fresh process, so that a drift in the machine's speed touches both.
The peer is called as `PEER MODEL --modes MODE --batch N --steps N`, and prints a line of JSON with
`images_per_second` and `process_peak_rss_mib`. The result is a Markdown table.
"""

import argparse
import json
import statistics
import subprocess
import sys
from dataclasses import dataclass, field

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
    memory_key: str
    rates: list[float] = field(default_factory=list)
    peak_mib: float = 0

    def measure(self) -> None:
        output = subprocess.run(self.command, check=True, stdout=subprocess.PIPE, text=True).stdout
        result = json.loads(output)
        self.rates.append(result["images_per_second"])
        self.peak_mib = max(self.peak_mib, result[self.memory_key])

    @property
    def median(self) -> float:
        return statistics.median(self.rates)

    def summary(self) -> str:
        digits = 0 if self.median >= 100 else 1
        return f"{self.median:.{digits}f} ({min(self.rates):.{digits}f}-{max(self.rates):.{digits}f})"


def compare(model: str, args: argparse.Namespace) -> list[str]:
    """Returns the cells of one model's row."""
    size = ["--batch", str(BATCHES[model]), "--steps", str(args.steps)]
    bench = [args.handoff, "bench", "--device", "cpu", "--arch", model, *size, "--json"]
    ours = Contestant("handoff", bench, "peak_rss_mib")
    single = Contestant("one thread", [*bench, "--threads", "1"], "peak_rss_mib")
    peers = [
        Contestant(mode, [args.python, args.peer, model, "--modes", mode, *size], "process_peak_rss_mib")
        for mode in args.modes.split(",")
    ]
    for _ in range(args.rounds):
        for contestant in [ours, *peers, single]:
            contestant.measure()
            print(f"{model}, {contestant.name}: {contestant.rates[-1]:.1f} images/s", file=sys.stderr)
    best = max(peers, key=lambda peer: peer.median)
    return [
        model,
        str(BATCHES[model]),
        ours.summary(),
        f"{best.summary()}, {best.name}",
        f"{ours.median / best.median:.2f}",
        f"{ours.peak_mib:.0f} / {best.peak_mib:.0f}",
        f"{ours.peak_mib / best.peak_mib:.2f}",
        f"{ours.median / single.median:.2f}",
    ]


def print_row(cells: list[str]) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("peer", help="the PyTorch script")
    parser.add_argument("models", nargs="*", help=f"of {', '.join(BATCHES)} (default: all)")
    parser.add_argument("--handoff", default="handoff", help="the binary to measure")
    parser.add_argument("--python", default=sys.executable, help="an interpreter that has PyTorch")
    parser.add_argument("--modes", default="nchw,nhwc", help="the peer's modes, of which the fastest counts")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each command")
    parser.add_argument("--steps", type=int, default=5, help="timed steps in a run")
    args = parser.parse_args()
    if unknown := [model for model in args.models if model not in BATCHES]:
        parser.error(f"unknown model {unknown[0]}: choose from {', '.join(BATCHES)}")
    if min(args.rounds, args.steps) < 1:
        parser.error("--rounds and --steps must be at least 1")

    header = ["Model", "Batch", "Handoff, images/s", "PyTorch, images/s", "Speed ratio"]
    header += ["Peak MiB, Handoff / PyTorch", "Memory ratio", "All threads / one"]
    print_row(header)
    print_row(["---"] * len(header))
    try:
        for model in args.models or BATCHES:
            print_row(compare(model, args))
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"compare_peer: {error}")


if __name__ == "__main__":
    main()
