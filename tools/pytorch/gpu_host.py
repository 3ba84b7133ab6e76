#!/usr/bin/env python3
"""Checks and times Handoff on a GPU host, in under eight minutes, and prints one table.

It needs the two binaries that tools/build-cuda.sh packs with it, and neither Go nor a network. To
compare with PyTorch it also needs torch and torchvision.

First the self-test and a short sweep run, while torch.compile fills its cache. Then each timing has
the GPU to itself. The exit code is 0 only if every check passes and every target is met.
"""

import argparse
import csv
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

# Each architecture's target, as a multiple of PyTorch's eager speed. All must match torch.compile.
EAGER_TARGETS = {"resnet8": 2.0, "resnet56": 2.0, "wrn28-4": 0.0, "mobilenet_v2": 0.0, "efficientnet_b0": 0.0}
CHECKING_SHARE = 0.5  # of the time limit
STEPS_PER_ROUND = 20
WARM_UP_ROUNDS = 2
ROUNDS = 9
SWEEP_TOLERANCE = 0.05  # between the accuracies on the GPU and the CPU

SWEEP = """
data: {source: glyphs, glyphs: {train: 12000, test: 4000}, holdout: 2000}
train: {epochs: 6, batch_size: 128, lr: 0.1, nesterov: true, weight_decay: 5e-4, schedule: cosine, augment: [crop]}
models:
  small: {arch: mlp, hidden: [128], train: {lr: 0.03}}
  large: {arch: resnet8}
cascade: {models: [small, large], rules: [confidence, diff-01]}
"""

Row = tuple[str, str, str]  # what was checked, what was seen, and the verdict


class Failure(Exception):
    """A command that failed or ran out of time. It keeps what the command had printed."""

    def __init__(self, reason: str, output: str = "") -> None:
        super().__init__(reason)
        self.output = output


@dataclass
class Host:
    handoff: Path
    device: str
    batch: int
    folder: Path
    deadline: float

    def run(self, name: str, command: list[str]) -> str:
        """Returns a command's output, and keeps all that it printed in NAME.log."""
        log = self.folder / f"{name}.log"
        caches = {
            "HANDOFF_CACHE": str(self.folder / "cache"),
            # Engines that were timed on a busy GPU must not be reused.
            "HANDOFF_CUDA_CACHE": str(self.folder / "cache" / name),
            "TORCHINDUCTOR_CACHE_DIR": str(self.folder / "cache" / "inductor"),
        }
        with log.open("w") as errors:
            env = {"HANDOFF_CUDNN": "required", **os.environ, **caches, "HANDOFF_REDIS": ""}
            child = subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=errors, text=True, env=env, start_new_session=True
            )
            try:
                output, _ = child.communicate(timeout=max(self.deadline - time.monotonic(), 0))
            except subprocess.TimeoutExpired:
                os.killpg(child.pid, signal.SIGKILL)
                raise Failure("ran out of time", child.communicate()[0]) from None
        reason = log.read_text().strip().rpartition("\n")[2]
        with log.open("a") as rest:
            rest.write(output)
        if child.returncode != 0:
            raise Failure(reason[:200] or f"exit code {child.returncode}", output)
        return output

    def selftest(self, precision: str) -> Row:
        name = f"selftest {precision}"
        command = [str(self.handoff), "selftest", "--device", self.device, "--precision", precision, "--json"]
        try:
            result = json.loads(self.run(name.replace(" ", "-"), command))
        except Failure as failure:
            if not failure.output.strip().endswith("}"):
                return name, str(failure), "FAILED"
            result = json.loads(failure.output)
        seen = f"{result['passed']} passed, {result['failed']} failed on {result['device_name']}"
        return name, seen, "FAILED" if result["failed"] or not result["passed"] else "ok"

    def accuracy(self, name: str, device: str) -> float:
        config, out = self.folder / f"{name}.yaml", self.folder / name
        config.write_text(SWEEP)
        store = str(self.folder / f"{name}-store")
        self.run(name, [str(self.handoff), "run", str(config), "--device", device, "--store", store, "--out", str(out)])
        with (out / "metrics.csv").open() as metrics:
            rows = csv.DictReader(metrics)
            return next(
                float(row["value"]) for row in rows if (row["method"], row["metric"]) == ("model:large", "accuracy")
            )

    def sweep(self) -> Row:
        try:
            got, want = self.accuracy("sweep", self.device), self.accuracy("sweep-on-cpu", "cpu")
        except Failure as failure:
            return "sweep", str(failure), "FAILED"
        verdict = "ok" if abs(got - want) <= SWEEP_TOLERANCE else "FAILED"
        return "sweep", f"resnet8's accuracy is {got:.3f}, and {want:.3f} on the CPU", verdict

    def peer(self, arch: str, only_compile: bool = False) -> tuple[dict[str, float], str]:
        """Returns PyTorch's images/s in each mode that finished, and why any did not."""
        command = [sys.executable, __file__, "--peer", arch, "--device", self.device, "--batch", str(self.batch)]
        try:
            output, problem = self.run(f"pytorch-{arch}", command + ["--only-compile"] * only_compile), ""
        except Failure as failure:
            output, problem = failure.output, str(failure)
        return dict(json.loads(line) for line in output.splitlines() if line.startswith('["')), problem

    def bench(self, arch: str) -> Row:
        command = [str(self.handoff), "bench", "--device", self.device, "--json"]
        command += ["--arch", arch, "--batch", str(self.batch)]
        try:
            ours = json.loads(self.run(f"bench-{arch}", command))["images_per_second"]
        except Failure as failure:
            return arch, str(failure), "FAILED"
        rates, problem = self.peer(arch)
        parts = [f"{ours:,.0f} images/s", *(f"{ours / rate:.2f}x {mode} ({rate:,.0f})" for mode, rate in rates.items())]
        if problem:
            return arch, ", ".join([*parts, f"PyTorch: {problem}"]), "not compared"
        met = ours >= EAGER_TARGETS[arch] * rates["eager"] and ours >= rates["compile"]
        return arch, ", ".join(parts), "ok" if met else "below target"


def time_pytorch(arch: str, device: str, batch: int, only_compile: bool) -> None:
    """Prints PyTorch's images/s, eager and compiled, for the step that `handoff bench` times."""
    # Imported here, so that the rest works on a host without them.
    import models
    import torch
    import torch._inductor.config

    gpu = device == "cuda"
    torch.backends.cudnn.benchmark = True
    if hasattr(torch._inductor.config, "autotune_local_cache"):
        torch._inductor.config.autotune_local_cache = False  # the cache was filled on a busy GPU
    side, classes = (224, 1000) if arch in ("mobilenet_v2", "efficientnet_b0") else (32, 10)
    model = models.build(arch, classes).to(device)
    for parameter in model.parameters():
        if parameter.dim() == 4:
            parameter.data = parameter.data.contiguous(memory_format=torch.channels_last)
    images = torch.randn(batch, 3, side, side, device=device).contiguous(memory_format=torch.channels_last)
    labels = torch.randint(classes, (batch,), device=device)
    sgd = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9, nesterov=True, weight_decay=5e-4, fused=gpu)

    def step_seconds(forward: Callable[..., torch.Tensor], steps: int) -> float:
        start = time.perf_counter()
        for _ in range(steps):
            sgd.zero_grad()
            with torch.autocast(device, torch.bfloat16, enabled=gpu):
                loss = torch.nn.functional.cross_entropy(forward(images), labels)
            torch.autograd.backward(loss)
            sgd.step()
        if gpu:
            torch.cuda.synchronize()
        return (time.perf_counter() - start) / steps

    compiled = torch.compile(model, mode="reduce-overhead" if gpu else None)
    if only_compile:
        step_seconds(compiled, 1)
        return
    for mode, forward in (("eager", model), ("compile", compiled)):
        seconds = [step_seconds(forward, STEPS_PER_ROUND if gpu else 1) for _ in range(WARM_UP_ROUNDS + ROUNDS)]
        print(json.dumps([mode, batch / statistics.median(seconds[WARM_UP_ROUNDS:])]), flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "--bin", type=Path, default=Path(__file__).parent, help="the binaries' folder (default: this script's)"
    )
    parser.add_argument("--out", type=Path, help="a new folder for the logs (default: a temporary one)")
    parser.add_argument("--archs", nargs="+", choices=list(EAGER_TARGETS), default=list(EAGER_TARGETS))
    parser.add_argument("--batch", type=int, default=128)
    parser.add_argument("--seconds", type=float, default=465, help="the time limit (default: 465)")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu rehearses the script")
    parser.add_argument("--peer", help=argparse.SUPPRESS)
    parser.add_argument("--only-compile", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.peer:
        time_pytorch(args.peer, args.device, args.batch, args.only_compile)
        return 0
    handoff = args.bin.resolve() / "handoff"
    if not os.access(handoff, os.X_OK):
        parser.error(f"{handoff} is not an executable; build it with tools/build-cuda.sh, and name its folder in --bin")
    folder = args.out.resolve() if args.out else Path(tempfile.mkdtemp(prefix="handoff-gpu-"))
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        parser.error(f"{folder} is not empty, and a sweep that is cached there would check nothing")

    start = time.monotonic()
    host = Host(handoff, args.device, args.batch, folder, start + CHECKING_SHARE * args.seconds)
    print(f"checking; the logs are in {folder}", file=sys.stderr)
    with ThreadPoolExecutor(3 + len(args.archs)) as pool:
        precisions = ["fp32", "bf16"] if args.device == "cuda" else ["fp32"]
        checks = [*(pool.submit(host.selftest, precision) for precision in precisions), pool.submit(host.sweep)]
        list(pool.map(lambda arch: host.peer(arch, only_compile=True), args.archs))
    rows = [check.result() for check in checks]
    host.deadline = start + args.seconds
    for arch in args.archs:
        print(f"timing {arch}", file=sys.stderr)
        rows.append(host.bench(arch))

    table = [("check", "result", "verdict"), *rows]
    widths = [max(len(row[column]) for row in table) for column in range(2)]
    for check, seen, verdict in table:
        print(f"{check:{widths[0]}}  {seen:{widths[1]}}  {verdict}")
    print(f"\nbatch {args.batch}, {time.monotonic() - start:.0f} s in all")
    return 0 if all(verdict == "ok" for _, _, verdict in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
