"""What the scripts that time other libraries share. It follows `handoff bench`."""

import argparse
import json
import math
import resource
import statistics
import sys
import time
from collections.abc import Callable

WARM_UP_STEPS = 2
CIFAR, IMAGENET = (32, 10), (224, 1000)  # the side of the images, and the number of classes
PROBLEMS = {
    "resnet8": CIFAR,
    "resnet56": CIFAR,
    "wrn28-4": CIFAR,
    "mobilenet_v2": IMAGENET,
    "efficientnet_b0": IMAGENET,
    "densenet121": IMAGENET,
}


def arguments() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("model", choices=PROBLEMS)
    parser.add_argument("--batch", type=int, default=128, help="images in a step")
    parser.add_argument("--steps", type=int, default=9, help="timings to take the median of")
    return parser


def report(step: Callable[[], float], args: argparse.Namespace, library: str) -> None:
    """Prints the rate of the median step. A step returns a number from its result, which must be finite."""
    seconds = []
    for _ in range(WARM_UP_STEPS + args.steps):
        start = time.perf_counter()
        result = step()
        seconds.append(time.perf_counter() - start)
        if not math.isfinite(result):
            sys.exit(f"{library} gave {result} for {args.model}, so there is no speed to report")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> (20 if sys.platform == "darwin" else 10)
    rate = args.batch / statistics.median(seconds[WARM_UP_STEPS:])
    print(json.dumps({"library": library, "images_per_second": rate, "process_peak_rss_mib": peak}))
