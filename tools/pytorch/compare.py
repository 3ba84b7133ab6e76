#!/usr/bin/env python3
"""Compares Handoff's CPU backend with torchvision on full-sized models. Needs Go, torch, torchvision and safetensors.

For each architecture: weights that torchvision saved must give its logits here; one training step
must give its gradients; and the weights after that step must load with strict=True and give our
probabilities there. Exits with 1 if any check fails.
"""

import argparse
import copy
import subprocess
import sys
import tempfile
from pathlib import Path

import models
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional

ROOT = Path(__file__).resolve().parents[2]
CLASSES = 1000
MEAN, STD = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
OUTPUT_TOLERANCE = 1e-4
# Rounding moves some inputs of ReLU across 0, in PyTorch's float32 as in ours. So both gradients are
# compared with PyTorch's in float64, and ours may be this many times as far off, within bounds.
GRADIENT_RATIO, GRADIENT_FLOOR, GRADIENT_CEILING = 3, 2e-3, 3e-2


def draw_images(rows: int, side: int) -> Tensor:
    """Blotches of colour under noise, so that the images differ even after pooling."""
    blotches = functional.interpolate(torch.rand(rows, 3, 4, 4), side, mode="bilinear")
    return ((0.7 * blotches + 0.3 * torch.rand_like(blotches)) * 255).int().permute(0, 2, 3, 1).contiguous()


def normalise(images: Tensor) -> Tensor:
    return ((images / 255 - MEAN) / STD).permute(0, 3, 1, 2)


def lived_in(model: nn.Module, images: Tensor) -> nn.Module:
    """Gives batch norm uneven parameters and fitting statistics, as a trained model has."""
    with torch.no_grad():
        for module in model.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.weight.uniform_(0.5, 1.5)
                module.bias.normal_(0, 0.3)
                module.momentum = None
        model.train()(normalise(images))
    return model


def gradients(model: nn.Module, x: Tensor, labels: Tensor) -> Tensor:
    loss = functional.cross_entropy(model.train()(x), labels)
    return torch.cat([g.flatten() for g in torch.autograd.grad(loss, list(model.parameters()))])


def compare(program: Path, arch: str, rows: int, side: int) -> bool:
    torch.manual_seed(0)
    model = lived_in(models.without_randomness(models.build(arch, CLASSES)), draw_images(8, side))
    images, labels, folder = draw_images(rows, side), torch.randint(CLASSES, (rows,)), program.parent
    save_file(model.state_dict(), folder / "weights.safetensors")
    batch = {"images": images, "labels": labels, "mean": MEAN, "std": STD, "classes": torch.tensor(CLASSES)}
    save_file(batch, folder / "batch.safetensors")
    subprocess.run([program, arch, folder], check=True)
    our_logits, our_gradients = load_file(folder / "logits.safetensors"), load_file(folder / "gradients.safetensors")

    x = normalise(images)
    logit_error = (model.eval()(x) - our_logits["before"]).abs().max().item()
    exact = gradients(copy.deepcopy(model).double(), x.double(), labels)
    ours = torch.cat([our_gradients[key].flatten() for key, _ in model.named_parameters()])
    our_error, their_error = (((g - exact).norm() / exact.norm()).item() for g in (ours, gradients(model, x, labels)))
    model.load_state_dict(load_file(folder / "trained.safetensors"), strict=True)
    probability_error = (model.eval()(x).softmax(1) / our_logits["after"].softmax(1) - 1).abs().max().item()

    passed = (
        logit_error <= OUTPUT_TOLERANCE
        and probability_error <= OUTPUT_TOLERANCE
        and our_error <= min(max(GRADIENT_RATIO * their_error, GRADIENT_FLOOR), GRADIENT_CEILING)
    )
    figures = " | ".join(f"{error:.1e}" for error in (logit_error, probability_error, our_error, their_error))
    print(f"| {arch} | {figures} | {'ok' if passed else 'FAILED'} |", flush=True)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    usual = ["resnet18", "resnet34", "resnet50_imagenet", "mobilenet_v2", "efficientnet_b0", "densenet121"]
    parser.add_argument("models", nargs="*", default=usual)
    parser.add_argument("--batch", type=int, default=3)
    parser.add_argument("--size", type=int, default=224, help="the side of the images")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "onestep"
        subprocess.run(["go", "build", "-o", program, "./tools/pytorch/onestep"], cwd=ROOT, check=True)
        print(f"PyTorch {torch.__version__}, {args.batch} images of {args.size} px\n")
        print("| Model | Logits | Probabilities | Our gradient | PyTorch's float32 gradient | |\n|" + " --- |" * 6)
        results = [compare(program, arch, args.batch, args.size) for arch in args.models]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
