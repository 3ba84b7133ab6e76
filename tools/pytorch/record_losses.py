"""Each loss, written straight from its formula in float64, for internal/nn/loss's tests.

Logits g are [rows, tasks, outputs]. The label y and a, which is 1 if the expert is right, are [rows, tasks].
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

ROWS, TASKS = 9, 2
ALPHA = torch.tensor([0.25, 0.75])
COSTS = torch.tensor([[0, 1, 4], [2, 0, 0.5], [1, 3, 0.25]])
QUERY_COST = 0.125
BUDGET = 0.25


@dataclass
class Batch:
    label: Tensor
    expert_answer: Tensor
    expert_correct: Tensor
    expert_error: Tensor
    target: Tensor
    weight: Tensor


def pick(x: Tensor, index: Tensor) -> Tensor:
    return x.gather(-1, index[..., None])[..., 0]


def cross_entropy(g: Tensor, b: Batch) -> Tensor:
    return functional.cross_entropy(g.transpose(1, 2), b.label, reduction="none")


def lce(g: Tensor, b: Batch) -> Tensor:
    s, a = g.softmax(-1), b.expert_correct
    return -(ALPHA * a + 1 - a) * pick(s, b.label).log2() - a * s[..., -1].log2()


def cost_sensitive(g: Tensor, b: Batch) -> Tensor:
    costs = torch.cat([COSTS[b.label], COSTS[b.label, b.expert_answer][..., None] + QUERY_COST], -1)
    return -((costs.amax(-1, keepdim=True) - costs) * g.softmax(-1).log()).sum(-1)


def lsh(g: Tensor, b: Batch) -> Tensor:
    def exp(t: Tensor) -> Tensor:
        return torch.where(t > 5, math.exp(5) * (t - 4), t.clamp(max=5).exp())

    h, r, y = g[..., 1] - g[..., 0], -g[..., 2], 2 * b.label - 1
    cx = (QUERY_COST + (1 - QUERY_COST) * b.expert_error).clamp(0.01, 0.5)
    beta = ((1 - cx) / cx).sqrt()
    return exp((r - y * h) / 2) + (1 - b.expert_correct).clamp(min=QUERY_COST) * exp(-beta * r)


def expert_loss(g: Tensor, b: Batch) -> Tensor:
    return (1 - b.expert_correct) * math.log(g.shape[-1] - 1)


def mixture_of_experts(g: Tensor, b: Batch) -> Tensor:
    ce, rho = cross_entropy(g[..., :-1], b), g[..., -1].sigmoid()
    return ce + (1 - rho) * ce.detach() + rho * expert_loss(g, b)


def one_vs_all(g: Tensor, b: Batch) -> Tensor:
    def phi(t: Tensor) -> Tensor:
        return (1 + (-t).exp()).log()

    a, others = b.expert_correct, 1 - functional.one_hot(b.label, g.shape[-1] - 1)
    classes = phi(pick(g, b.label)) + (others * phi(-g[..., :-1])).sum(-1)
    return classes + a * phi(g[..., -1]) + (1 - a) * phi(-g[..., -1])


def realizable(g: Tensor, b: Batch) -> Tensor:
    s = g.softmax(-1)
    return -ALPHA * (pick(s, b.label) + b.expert_correct * s[..., -1]).log() + (1 - ALPHA) * cross_entropy(
        g[..., :-1], b
    )


def asymmetric_softmax(g: Tensor, b: Batch) -> Tensor:
    # 1 - max s_y and 1 - u are sums of the other shares: subtracting would lose them at logits of 80.
    s, a = g.softmax(-1), b.expert_correct
    rest = s[..., :-1].sort(-1).values[..., :-1].sum(-1)
    u, not_u = s[..., -1] / (s[..., -1] + rest), rest / (s[..., -1] + rest)
    return cross_entropy(g[..., :-1], b) - a * u.log() - (1 - a) * not_u.log()


def triage(g: Tensor, b: Batch) -> Tensor:
    ce = cross_entropy(g[..., :-1], b)
    excess, left = (ce - expert_loss(g, b)).detach(), torch.zeros_like(ce)
    for task in range(TASKS):
        candidates = [row for row in range(ROWS) if excess[row, task] > 0 and b.weight[row, task] > 0]
        for _, row in sorted((-float(excess[row, task]), row) for row in candidates)[: int(BUDGET * ROWS)]:
            left[row, task] = 1
    return (1 - left) * ce + functional.binary_cross_entropy_with_logits(g[..., -1], left, reduction="none")


# Each loss, with its numbers of classes and outputs.
LOSSES: dict[str, tuple[Callable[[Tensor, Batch], Tensor], int, int]] = {
    "cross-entropy": (cross_entropy, 3, 3),
    "squared": (lambda g, b: (g[..., 0] - b.target) ** 2, 1, 1),
    "absolute": (lambda g, b: (g[..., 0] - b.target).abs(), 1, 1),
    "lce": (lce, 3, 4),
    "cost-sensitive": (cost_sensitive, 3, 4),
    "lsh": (lsh, 2, 3),
    "mixture-of-experts": (mixture_of_experts, 3, 4),
    "one-vs-all": (one_vs_all, 3, 4),
    "realizable": (realizable, 3, 4),
    "asymmetric-softmax": (asymmetric_softmax, 3, 4),
    "triage": (triage, 3, 4),
}


def draw_batch(classes: int) -> Batch:
    shape = (ROWS, TASKS)
    label = torch.randint(classes, shape)
    answer = torch.where(torch.rand(shape) < 0.4, label, torch.randint(classes, shape))
    weight = torch.tensor([0, 1, 1, 0.5])[torch.randint(4, shape)]
    return Batch(label, answer, (answer == label).float(), torch.rand(shape) * 0.7, torch.randn(shape), weight)


def record() -> dict[str, Tensor]:
    """For each loss, at ordinary logits and at logits within 1 of 80 or -80: feeds, value and gradient."""
    torch.manual_seed(0)
    recorded: dict[str, Tensor] = {}
    for name, (loss, classes, outputs) in LOSSES.items():
        shape = (ROWS, TASKS, outputs)
        for regime, logits in {
            "ordinary": 2 * torch.randn(shape),
            "extreme": 80 * torch.randn(shape).sign() + torch.rand(shape),
        }.items():
            batch, g = draw_batch(classes), logits.double().requires_grad_()
            value = (batch.weight * loss(g, batch)).mean()
            (gradient,) = torch.autograd.grad(value, g)
            results = {"logits": logits, "value": value.float(), "gradient": gradient.float()}
            recorded |= {f"{name}/{regime}/{key}": x for key, x in (vars(batch) | results).items()}
    return recorded
