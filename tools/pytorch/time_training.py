#!/usr/bin/env python3
"""Times PyTorch's training step on the CPU, as `handoff bench` times ours, and prints a line of JSON.

A step is the forward pass, cross-entropy, the backward pass and Nesterov SGD. The batch is floats in
memory already, so PyTorch pays nothing for loading it. Needs torch and torchvision.
"""

import argparse

import models
import timing
import torch
from torch.nn import functional

LAYOUTS = {"nchw": torch.contiguous_format, "nhwc": torch.channels_last}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, parents=[timing.arguments()])
    parser.add_argument("--modes", choices=LAYOUTS, default="nhwc", help="the layout; nhwc is channels-last")
    args = parser.parse_args()
    side, classes = timing.PROBLEMS[args.model]
    torch.manual_seed(0)
    model = models.build(args.model, classes).to(memory_format=LAYOUTS[args.modes])
    images = torch.randn(args.batch, 3, side, side).contiguous(memory_format=LAYOUTS[args.modes])
    labels = torch.randint(classes, (args.batch,))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9, nesterov=True, weight_decay=5e-4)

    def step() -> float:
        optimizer.zero_grad()
        loss = functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        return loss.item()

    timing.report(step, args, f"PyTorch {torch.__version__}")


if __name__ == "__main__":
    main()
