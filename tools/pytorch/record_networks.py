"""Whole networks in float64, for internal/nn/conformance.

Weights and inputs come from Handoff's own random streams, so only results need storing. Of a large
tensor two numbers are kept: its norm, and its product with a random vector.
"""

import math
import zlib
from collections.abc import Callable, Iterable
from functools import partial

import models
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn, optim
from torch.nn import functional

CLASSES = 7


def splitmix(state: int, counters: NDArray[np.uint64]) -> NDArray[np.uint64]:
    return mix(np.uint64(state) + (counters + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15))


def mix(z: NDArray[np.uint64]) -> NDArray[np.uint64]:
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


def uniform(seed: int, purpose: str, shape: Iterable[int]) -> Tensor:
    """Numbers in [0, 1): rng.New(seed, purpose).Float(i) for each flat index i."""
    state, shape = 0xCBF29CE484222325, tuple(shape)
    for byte in purpose.encode():
        state = (state ^ byte) * 0x100000001B3 % 2**64
    stream = int(mix(splitmix(state, np.array([seed], np.uint64)))[0])
    bits = splitmix(stream, np.arange(math.prod(shape), dtype=np.uint64)) >> np.uint64(11)
    return torch.from_numpy(bits.astype(np.float64) / 2**53).view(shape)


def with_drawn_weights(model: nn.Module, seed: int) -> nn.Module:
    state = {}
    for key, tensor in model.state_dict().items():
        u = 2 * uniform(seed, key, tensor.shape) - 1
        if tensor.dim() > 1:
            state[key] = u * math.sqrt(3 / tensor[0].numel())
        elif key.endswith(".weight"):
            state[key] = 1 + u / 4
        else:
            state[key] = u / 2 if key.endswith(".bias") else 0 * u
    model.load_state_dict(state)
    return models.without_randomness(model).double()


def draw_batch(seed: int, rows: int, shape: tuple[int, ...], vocabulary: int = 0) -> tuple[Tensor, Tensor]:
    """Returns tokens if there is a vocabulary, and otherwise images of the channels-last shape."""
    labels, u = (uniform(seed, "labels", [rows]) * CLASSES).long(), uniform(seed, "examples", [rows, *shape])
    if vocabulary:
        return (u * vocabulary).long(), labels
    return (((u * 256).floor() / 255 - 0.5) / 0.25).permute(0, 3, 1, 2), labels


def summarise(tensors: dict[str, Tensor]) -> Tensor:
    rows = []
    for key in sorted(key for key in tensors if not key.endswith("num_batches_tracked")):
        direction = (2 * uniform(0, "projection/" + key, tensors[key].shape) - 1) * math.sqrt(3)
        rows.append(torch.stack([tensors[key].norm(), (tensors[key] * direction).sum()]))
    return torch.stack(rows)


def layout_checksum(model: nn.Module) -> Tensor:
    """A checksum of the keys and shapes, small enough for a float32 to hold."""
    lines = sorted(f"{key} [{' '.join(map(str, x.shape))}]\n" for key, x in model.state_dict().items())
    return torch.tensor(zlib.crc32("".join(lines).encode()) % 2**24)


def record_architecture(model: nn.Module, rows: int, shape: tuple[int, ...], vocabulary: int = 0) -> dict[str, Tensor]:
    """One training step's loss, gradients and statistics; then logits for other examples."""
    model = with_drawn_weights(model, 0)
    x, y = draw_batch(0, rows, shape, vocabulary)
    loss = functional.cross_entropy(model(x), y)
    loss.backward()
    gradients = {key: p.grad for key, p in model.named_parameters() if p.grad is not None}
    recorded = {"layout": layout_checksum(model), "loss": loss, "step": summarise(model.state_dict() | gradients)}
    # The running statistics began at 0, so ten times them is the batch's, which suit the weights.
    # A variance from so few examples can be near 0, hence the floor.
    for key, buffer in model.named_buffers():
        if "running" in key:
            buffer.mul_(10).add_(0.25 if key.endswith("var") else 0)
    return recorded | {"logits": model.eval()(draw_batch(1, rows, shape, vocabulary)[0])}


# Each optimiser, with its first learning rate and the size of its micro-batches.
OPTIMISERS: dict[str, tuple[Callable[..., optim.Optimizer], float, int]] = {
    "sgd": (optim.SGD, 0.02, 5),
    "momentum": (partial(optim.SGD, momentum=0.9, weight_decay=0.05), 0.01, 5),
    "nesterov": (partial(optim.SGD, momentum=0.9, nesterov=True, weight_decay=0.05), 0.01, 5),
    "adam": (partial(optim.Adam, weight_decay=0.05), 0.002, 5),
    "adamw": (partial(optim.AdamW, weight_decay=0.5), 0.002, 5),
    "micro-batches": (partial(optim.SGD, momentum=0.9, weight_decay=0.05), 0.01, 3),
}
STEPS = 10
# An input of ReLU this near to 0 could round to either side, and so change a gradient by far more
# than rounding does. The recording uses the first seed that has none.
CORNER = 2e-5


def record_training(name: str, seed: int) -> dict[str, Tensor] | None:
    """Ten steps of a narrow resnet8 at a falling learning rate. Every fourth batch has 3 rows, not 5."""
    make, lr, micro = OPTIMISERS[name]
    model = with_drawn_weights(models.build("resnet8", CLASSES, width=4), seed)
    before = {key: x.clone() for key, x in model.state_dict().items()}
    nearest: list[float] = []
    for module in model.modules():
        if isinstance(module, nn.ReLU):
            module.register_forward_pre_hook(lambda _, inputs: nearest.append(inputs[0].abs().min().item()))
    optimiser, losses = make(model.parameters(), lr=lr), []
    for step in range(1, STEPS + 1):
        optimiser.param_groups[0]["lr"] = lr * (1 - (step - 1) / STEPS)
        optimiser.zero_grad()
        rows = 3 if step % 4 == 0 else 5
        for first in range(0, rows, micro):
            x, y = draw_batch(100 * step + first, min(micro, rows - first), (9, 7, 3))
            losses.append(functional.cross_entropy(model(x), y))
            (losses[-1] * len(y) / rows).backward()
        optimiser.step()
    if min(nearest) < CORNER:
        return None
    changes = summarise({key: (x - before[key]).double() for key, x in model.state_dict().items()})
    return {"seed": torch.tensor(seed), "losses": torch.stack(losses), "changes": changes}


def record() -> dict[str, Tensor]:
    groups = {
        "linear": record_architecture(models.MLP(5 * 4 * 3, [], CLASSES), 3, (5, 4, 3)),
        "mlp": record_architecture(models.MLP(5 * 4 * 3, [9, 5], CLASSES), 3, (5, 4, 3)),
        "textcnn": record_architecture(models.TextCNN(20, CLASSES, embedding=6, filters=5), 3, (9,), vocabulary=20),
        "resnet14": record_architecture(models.build("resnet14", CLASSES, channels=1), 3, (13, 11, 1)),
        "wrn10-2": record_architecture(models.build("wrn10-2", CLASSES), 3, (10, 9, 3)),
        "resnet10": record_architecture(models.build("resnet10", CLASSES, width=8), 4, (40, 35, 3)),
        "resnet18": record_architecture(models.build("resnet18", CLASSES), 2, (35, 33, 3)),
        "resnet34": record_architecture(models.build("resnet34", CLASSES, width=4), 4, (70, 65, 3)),
        "resnet50_imagenet": record_architecture(models.build("resnet50_imagenet", CLASSES, width=4), 4, (70, 65, 3)),
        "mobilenet_v2": record_architecture(models.build("mobilenet_v2", CLASSES), 4, (40, 35, 3)),
        "efficientnet_b0": record_architecture(models.build("efficientnet_b0", CLASSES), 4, (40, 35, 3)),
        "densenet121": record_architecture(models.build("densenet121", CLASSES), 3, (61, 33, 3)),
    }
    for name in OPTIMISERS:
        groups[name] = next(filter(None, (record_training(name, seed) for seed in range(1000))))
    return {f"{group}/{key}": x.float() for group, tensors in groups.items() for key, x in tensors.items()}
