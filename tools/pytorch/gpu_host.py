#!/usr/bin/env python3
"""Checks and times Handoff on a GPU host, in under eight minutes, and prints one table.

It needs the two binaries that tools/build-cuda.sh packs with it, and neither Go nor a network. To
compare with PyTorch it also needs torch and torchvision.

Handoff's checks run first, then its timings and profiles, and then PyTorch's timings. Each row goes
to results.jsonl as soon as it is known, and logs.tar.gz always holds the rows and logs so far: attach
it to a bug report. The exit code is 0 only if every check passes and every target is met.
"""

import argparse
import csv
import json
import os
import platform
import shutil
import signal
import statistics
import subprocess
import sys
import tarfile
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

# Each architecture's target, as a multiple of PyTorch's eager speed. All must match torch.compile.
EAGER_TARGETS = {"resnet8": 2.0, "resnet56": 2.0, "wrn28-4": 0.0, "mobilenet_v2": 0.0, "efficientnet_b0": 0.0}
# The most that one step may take of the time that is left, so that one that hangs leaves time for the rest.
SHARE = 0.5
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

# Runs its arguments, and kills their process group when its standard input closes. That is a pipe
# from this script, so it closes however the script ends, even by SIGKILL.
GUARD = 'exec 3<&0 </dev/null; (read -r _ <&3; kill -KILL 0) >/dev/null 2>&1 & exec "$@" 3<&-'

Row = dict[str, Any]  # a "result" to show, a "verdict", and any figures


class Failure(Exception):
    """A command that failed or ran out of time. It keeps what the command had printed."""

    def __init__(self, reason: str, output: str = "") -> None:
        super().__init__(reason)
        self.output = output


@dataclass
class Results:
    """The rows so far. They are on disk, with an archive of all the logs, before the next step starts."""

    folder: Path
    rows: dict[str, Row] = field(default_factory=dict)
    lock: threading.Lock = field(default_factory=threading.Lock)

    def add(self, check: str, row: Row) -> None:
        with self.lock:
            self.rows[check] = row
            with (self.folder / "results.jsonl").open("a") as file:
                file.write(json.dumps({"check": check, **row}) + "\n")
                file.flush()
                os.fsync(file.fileno())
            self.archive()
            print(f"{check}: {row['result']} ({row['verdict']})", file=sys.stderr)

    def archive(self) -> None:
        partial_archive = self.folder / "scratch" / "logs.tar.gz"
        with tarfile.open(partial_archive, "w:gz", compresslevel=6) as archive:
            for name in ("results.jsonl", "logs"):
                archive.add(self.folder / name, f"handoff-gpu-logs/{name}")
        partial_archive.replace(self.folder / "logs.tar.gz")

    def print(self) -> None:
        table = [("check", "result", "verdict"), *((c, row["result"], row["verdict"]) for c, row in self.rows.items())]
        widths = [max(len(line[column]) for line in table) for column in range(2)]
        for check, seen, verdict in table:
            print(f"{check:{widths[0]}}  {seen:{widths[1]}}  {verdict}")


@dataclass
class Host:
    handoff: str
    device: str
    batch: int
    results: Results
    deadline: float
    interrupted: bool = False

    @property
    def scratch(self) -> Path:
        return self.results.folder / "scratch"

    def run(self, name: str, command: list[str], share: float = SHARE) -> str:
        """Returns a command's output. That is kept in logs/NAME.out, and its messages in logs/NAME.log."""
        now = time.monotonic()
        deadline = now + share * (self.deadline - now)
        if self.interrupted or deadline <= now:
            raise Failure("not started")
        env = {
            "HANDOFF_CUDNN": "required",
            "HANDOFF_CUDA_VERBOSE": "1",
            **os.environ,
            "HANDOFF_REDIS": "",
            "HANDOFF_CACHE": str(self.scratch / "cache"),
            "HANDOFF_CUDA_CACHE": str(self.scratch / "cuda"),
            "TORCHINDUCTOR_CACHE_DIR": str(self.scratch / "inductor"),
        }
        out, log = (self.results.folder / "logs" / f"{name}.{suffix}" for suffix in ("out", "log"))
        with out.open("w") as stdout, log.open("w") as stderr:
            guarded = ["sh", "-c", GUARD, "sh", *command]
            # Leaving this block closes the pipe, and waits.
            with subprocess.Popen(
                guarded, stdin=subprocess.PIPE, stdout=stdout, stderr=stderr, env=env, start_new_session=True
            ) as child:
                while (code := child.poll()) is None and not self.interrupted and time.monotonic() < deadline:
                    time.sleep(0.05)
        output = out.read_text(errors="replace")
        if code is None:
            raise Failure("interrupted" if self.interrupted else "ran out of time", output)
        if code != 0:
            reason = log.read_text(errors="replace").strip().rpartition("\n")[2]
            raise Failure(reason[:200] or f"exit code {code}", output)
        return output

    def record(self, check: str, step: Callable[[], Row], otherwise: str = "FAILED") -> None:
        try:
            row = step()
        except Failure as failure:
            row = {"result": str(failure), "verdict": otherwise}
        except (OSError, ValueError, KeyError) as error:
            row = {"result": f"cannot read its result: {error!r}", "verdict": otherwise}
        self.results.add(check, row)

    def describe(self) -> Row:
        version = self.run("version", [self.handoff, "--version"]).strip()
        with suppress(Failure):
            self.run("nvidia-smi", ["nvidia-smi"], share=0.05)
        seen = f"{version}, {platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}"
        return {"result": seen, "verdict": "ok", "device": self.device, "batch": self.batch}

    def selftest(self, precision: str) -> Row:
        command = [self.handoff, "selftest", "--device", self.device, "--precision", precision, "--json"]
        try:
            result = json.loads(self.run(f"selftest-{precision}", command))
        except Failure as failure:
            if not failure.output.strip().endswith("}"):
                raise
            result = json.loads(failure.output)
        seen = f"{result['passed']} passed, {result['failed']} failed on {result['device_name']}"
        return {"result": seen, "verdict": "FAILED" if result["failed"] or not result["passed"] else "ok", **result}

    def accuracy(self, name: str, device: str) -> float:
        config, out, store = (self.scratch / f"{name}{suffix}" for suffix in (".yaml", "", "-store"))
        config.write_text(SWEEP)
        self.run(name, [self.handoff, "run", str(config), "--device", device, "--store", str(store), "--out", str(out)])
        with (out / "metrics.csv").open() as metrics:
            values = {(row["method"], row["metric"]): row["value"] for row in csv.DictReader(metrics)}
        return float(values["model:large", "accuracy"])

    def sweep(self) -> Row:
        with ThreadPoolExecutor() as pool:
            got, want = pool.map(self.accuracy, ["sweep", "sweep-on-cpu"], [self.device, "cpu"])
        verdict = "ok" if abs(got - want) <= SWEEP_TOLERANCE else "FAILED"
        seen = f"resnet8's accuracy is {got:.3f}, and {want:.3f} on the CPU"
        return {"result": seen, "verdict": verdict, "accuracy": got, "cpu_accuracy": want}

    def bench_command(self, arch: str) -> list[str]:
        return [self.handoff, "bench", "--device", self.device, "--arch", arch, "--batch", str(self.batch)]

    def bench(self, arch: str) -> Row:
        result = json.loads(self.run(f"bench-{arch}", [*self.bench_command(arch), "--json"]))
        return {"result": f"{result['images_per_second']:,.0f} images/s", "verdict": "ok", **result}

    def profile(self, arch: str) -> Row:
        self.run(f"profile-{arch}", [*self.bench_command(arch), "--profile", "--steps", "1"])
        return {"result": f"logs/profile-{arch}.out", "verdict": "ok"}

    def pytorch(self, arch: str, mode: str) -> str:
        command = [sys.executable, __file__, "--peer", arch, mode, "--device", self.device, "--batch", str(self.batch)]
        return self.run(f"pytorch-{mode}-{arch}", command)

    def compare(self, arch: str, mode: str) -> Row:
        theirs = json.loads(self.pytorch(arch, mode).strip().rpartition("\n")[2])
        seen = f"{theirs['images_per_second']:,.0f} images/s"
        ours = self.results.rows[arch].get("images_per_second")
        if ours is None:
            return {"result": seen, "verdict": "not compared", **theirs}
        ratio, target = ours / theirs["images_per_second"], EAGER_TARGETS[arch] if mode == "eager" else 1.0
        verdict = "ok" if ratio >= target else "below target"
        return {"result": f"{seen}; Handoff is {ratio:.2f}x", "verdict": verdict, "ratio": ratio, **theirs}

    def check_and_time(self, archs: list[str]) -> None:
        self.record("host", self.describe)
        with ThreadPoolExecutor() as pool:
            precisions = ["fp32", "bf16"] if self.device == "cuda" else ["fp32"]
            checks = {f"selftest {p}": partial(self.selftest, p) for p in precisions}
            list(pool.map(self.record, [*checks, "sweep"], [*checks.values(), self.sweep]))
        # From here on, each timing has the GPU to itself.
        for arch in archs:
            self.record(arch, partial(self.bench, arch))
        for arch in archs:
            self.record(f"{arch} profile", partial(self.profile, arch))
        for arch in archs:
            self.record(f"{arch} PyTorch eager", partial(self.compare, arch, "eager"), "not compared")
        with ThreadPoolExecutor(len(archs)) as pool:  # compiling is slow, and needs mostly the CPU
            warming = {arch: pool.submit(self.pytorch, arch, "warm") for arch in archs}
        for arch in sorted(archs, key=lambda arch: warming[arch].exception() is not None):
            self.record(f"{arch} torch.compile", partial(self.compare, arch, "compile"), "not compared")


def time_pytorch(arch: str, mode: str, device: str, batch: int) -> None:
    """Prints PyTorch's images/s for the step that `handoff bench` times. The mode "warm" only fills the cache."""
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

    forward = model if mode == "eager" else torch.compile(model, mode="reduce-overhead" if gpu else None)
    if mode == "warm":
        step_seconds(forward, 1)
        return
    seconds = [step_seconds(forward, STEPS_PER_ROUND if gpu else 1) for _ in range(WARM_UP_ROUNDS + ROUNDS)]
    rate = batch / statistics.median(seconds[WARM_UP_ROUNDS:])
    print(json.dumps({"images_per_second": rate, "torch": torch.__version__}))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "--bin", type=Path, default=Path(__file__).parent, help="the binaries' folder (default: this script's)"
    )
    parser.add_argument("--out", type=Path, help="a new folder for the rows and logs (default: a temporary one)")
    parser.add_argument("--archs", nargs="+", choices=list(EAGER_TARGETS), default=list(EAGER_TARGETS))
    parser.add_argument("--batch", type=int, default=128)
    parser.add_argument("--seconds", type=float, default=465, help="the time limit (default: 465)")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu rehearses the script")
    parser.add_argument("--peer", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.peer:
        time_pytorch(args.peer[0], args.peer[1], args.device, args.batch)
        return 0
    handoff = args.bin.resolve() / "handoff"
    if not os.access(handoff, os.X_OK):
        parser.error(f"{handoff} is not an executable; build it with tools/build-cuda.sh, and name its folder in --bin")
    folder = args.out.resolve() if args.out else Path(tempfile.mkdtemp(prefix="handoff-gpu-"))
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        parser.error(f"{folder} is not empty, and a sweep that is cached there would check nothing")
    (folder / "logs").mkdir()
    (folder / "scratch").mkdir()

    start, results = time.monotonic(), Results(folder)
    host = Host(str(handoff), args.device, args.batch, results, start + args.seconds)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: setattr(host, "interrupted", True))
    print(f"the rows and logs are in {folder}", file=sys.stderr)
    host.check_and_time(args.archs)
    shutil.rmtree(host.scratch, ignore_errors=True)
    results.print()
    print(f"\nbatch {args.batch}, {time.monotonic() - start:.0f} s in all; the logs are in {folder / 'logs.tar.gz'}")
    return 0 if all(row["verdict"] == "ok" for row in results.rows.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
