"""The value and gradients of each graph op, for internal/nn/graph's tests. Images are channels-last."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional


def channels_last(op: Callable[..., Tensor], **options: object) -> Callable[..., Tensor]:
    return lambda *xs: op(*(x.permute(0, 3, 1, 2) for x in xs), **options).permute(0, 2, 3, 1)


def batch_norm(x: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
    return functional.batch_norm(x.flatten(0, -2), None, None, gamma, beta, training=True).view(x.shape)


def warp(table: Tensor, rows: Tensor, affine: Tensor) -> Tensor:
    """Samples 5x4 pixels from each 6x7 image, and normalises them."""
    ys, xs = torch.meshgrid(torch.arange(5.0), torch.arange(4.0), indexing="ij")
    pixels = torch.stack([xs, ys, torch.ones_like(xs)], -1).double()
    source = torch.einsum("nij,hwj->nhwi", affine.view(-1, 2, 3), pixels)
    grid = source / torch.tensor([6, 5]) * 2 - 1
    sampled = functional.grid_sample(table[rows].permute(0, 3, 1, 2).double(), grid, align_corners=True)
    return (sampled.permute(0, 2, 3, 1) / 255 - torch.tensor([0.5, 0.25])) / torch.tensor([0.25, 2])


def cases() -> dict[str, tuple[Callable[..., Tensor], list[Tensor]]]:
    r = torch.randn
    conv, pool = functional.conv2d, functional.max_pool2d

    def norm_inputs(*more: Tensor) -> list[Tensor]:
        return [r(3, 3, 2, 5), 4 * r(5), r(5), *more]

    return {
        "conv": (channels_last(conv, padding=1), [r(3, 5, 4, 3), r(5, 3, 3, 3)]),
        "conv-stride": (channels_last(conv, stride=2, padding=1), [r(1, 7, 6, 2), r(3, 3, 3, 2)]),
        "conv-pointwise": (channels_last(conv, stride=2), [r(2, 5, 4, 3), r(4, 1, 1, 3)]),
        "conv-grouped": (channels_last(conv, padding=1, groups=2), [r(2, 3, 3, 4), r(6, 3, 3, 2)]),
        "conv-depthwise": (channels_last(conv, stride=2, padding=2, groups=3), [r(2, 6, 5, 3), r(3, 5, 5, 1)]),
        "conv-text": (channels_last(conv), [r(2, 1, 7, 3), r(5, 1, 4, 3)]),
        "dense": (functional.linear, [r(5, 7), r(3, 7)]),
        "dense-one-row": (functional.linear, [r(1, 3), r(1, 3)]),
        "max-pool": (channels_last(pool, kernel_size=3, stride=2, padding=1), [r(2, 5, 6, 3)]),
        "avg-pool": (channels_last(functional.avg_pool2d, kernel_size=2), [r(2, 5, 4, 3)]),
        "global-pool": (lambda x: x.mean((1, 2)), [r(3, 3, 5, 2)]),
        "norm": (batch_norm, norm_inputs()),
        "norm-relu": (lambda *xs: batch_norm(*xs).relu(), norm_inputs()),
        "norm-relu6": (lambda *xs: functional.relu6(batch_norm(*xs)), norm_inputs()),
        "norm-silu": (lambda *xs: functional.silu(batch_norm(*xs)), norm_inputs()),
        "norm-add": (lambda *xs: batch_norm(*xs[:3]) + xs[3], norm_inputs(r(3, 3, 2, 5))),
        "norm-add-relu": (lambda *xs: (batch_norm(*xs[:3]) + xs[3]).relu(), norm_inputs(r(3, 3, 2, 5))),
        "norm-add-silu": (lambda *xs: functional.silu(batch_norm(*xs[:3]) + xs[3]), norm_inputs(r(3, 3, 2, 5))),
        "norm-used-twice": (lambda *xs: (z := batch_norm(*xs)).relu() * z, norm_inputs()),
        "norm-plus-norm": (
            lambda *xs: (batch_norm(*xs[:3]) + batch_norm(*xs[3:])).relu(),
            norm_inputs(*norm_inputs()),
        ),
        "embedding": (lambda t, i: functional.embedding(i, t), [r(6, 3), torch.randint(5, (3, 4))]),
        "images": (
            warp,
            [torch.randint(256, (4, 6, 7, 2)), torch.tensor([3, 0, 3]), torch.eye(2, 3).flatten() + r(3, 6) / 2],
        ),
        "relu": (torch.relu, [r(3, 7)]),
        "relu6": (functional.relu6, [5 * r(3, 7)]),
        "silu": (functional.silu, [3 * r(3, 7)]),
        "sigmoid": (torch.sigmoid, [3 * r(3, 7)]),
        "softplus": (functional.softplus, [3 * r(3, 7)]),
        "exp": (torch.exp, [r(3, 7)]),
        "log": (torch.log, [r(3, 7).abs() + 0.5]),
        "abs": (torch.abs, [r(3, 7)]),
        "affine": (lambda x: 2.5 * x - 1, [r(1)]),
        "clamp": (lambda x: x.clamp(-0.5, 1), [r(3, 7)]),
        "add": (torch.add, [r(3, 5), r(3, 5)]),
        "add-bias": (torch.add, [r(3, 2, 5), r(5)]),
        "sub": (torch.sub, [r(3, 5), r(3, 5)]),
        "sub-rows": (torch.sub, [r(3, 5), r(3, 1)]),
        "mul": (torch.mul, [r(3, 5), r(3, 5)]),
        "mul-channels": (torch.mul, [r(3, 2, 3, 5), r(3, 1, 1, 5)]),
        "mul-self": (lambda x: x * x + x, [r(1)]),
        "div": (torch.div, [r(3, 5), r(3, 5).abs() + 1]),
        "div-scalar": (torch.div, [r(3, 5), r(1).abs() + 1]),
        "select": (lambda a, b: torch.where(a > b, a * a, b), [r(3, 5), r(3, 5)]),
        "sum": (lambda x: x.sum(1), [r(3, 5, 2)]),
        "mean": (lambda x: x.mean(-1), [r(3, 5)]),
        "max": (lambda x: x.max(1).values, [r(3, 5, 2)]),
        "rank": (lambda x: x.argsort(1, descending=True).argsort(1) * x, [r(3, 5, 2)]),
        "detach": (lambda x: x * x.detach(), [r(3, 5)]),
        "log-softmax": (lambda x: x.log_softmax(-1), [3 * r(3, 7)]),
        "log-sum-exp": (lambda x: x.logsumexp(-1), [3 * r(3, 7)]),
        "gather": (lambda x, i: x.gather(1, i), [r(5, 3), torch.randint(3, (5, 1))]),
        "one-hot": (lambda x, i: x * functional.one_hot(i, 3), [r(5, 3), torch.randint(3, (5,))]),
        "concat": (lambda a, b: torch.cat([a, b], -1), [r(3, 2, 3), r(3, 2, 1)]),
        "slice": (lambda x: x[..., 2:5], [r(3, 7)]),
    }


def record() -> dict[str, Tensor]:
    """For each case: its inputs, its value, and the gradients of sum(value * dy)."""
    torch.manual_seed(0)
    recorded: dict[str, Tensor] = {}
    for name, (op, inputs) in cases().items():
        leaves = [x.double().requires_grad_() if x.is_floating_point() else x for x in inputs]
        value = op(*leaves)
        dy = torch.randn(value.shape)
        (value * dy).sum().backward()
        recorded |= {f"{name}/value": value.float(), f"{name}/dy": dy}
        for i, leaf in enumerate(leaves):
            recorded[f"{name}/input{i}"] = inputs[i]
            if leaf.grad is not None and name != "images":
                recorded[f"{name}/grad{i}"] = leaf.grad.float()
    return recorded
