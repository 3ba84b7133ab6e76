"""The losses for several experts, written straight from their formulas in float64.

Logits g are [rows, tasks, classes + experts]. a, which is 1 where an expert is right, and seen, which is 1
where they answered, are [rows, tasks, experts].
"""

import torch
from record_losses import ALPHA, ROWS, TASKS, pick
from torch import Tensor
from torch.nn import functional

CLASSES, EXPERTS = 3, 4


def lce(g: Tensor, y: Tensor, a: Tensor, seen: Tensor) -> Tensor:
    s, anyone = g.softmax(-1), (a * seen).amax(-1)
    return -(ALPHA * anyone + 1 - anyone) * pick(s, y).log2() - (a * seen * s[..., CLASSES:].log2()).sum(-1)


def one_vs_all(g: Tensor, y: Tensor, a: Tensor, seen: Tensor) -> Tensor:
    label = functional.one_hot(y, CLASSES)
    terms = functional.binary_cross_entropy_with_logits(g, torch.cat([label, a], -1).double(), reduction="none")
    return terms[..., :CLASSES].sum(-1) + (seen * terms[..., CLASSES:]).sum(-1)


def record() -> dict[str, Tensor]:
    """For each loss, at ordinary logits and at logits within 1 of 80 or -80: feeds, value and gradient."""
    torch.manual_seed(0)
    recorded: dict[str, Tensor] = {}
    shape = (ROWS, TASKS, CLASSES + EXPERTS)
    for name, loss in {"lce": lce, "one-vs-all": one_vs_all}.items():
        for regime, logits in {
            "ordinary": 2 * torch.randn(shape),
            "extreme": 80 * torch.randn(shape).sign() + torch.rand(shape),
        }.items():
            y, g = torch.randint(CLASSES, (ROWS, TASKS)), logits.double().requires_grad_()
            a, seen = (torch.rand(2, ROWS, TASKS, EXPERTS) < 0.6).float()
            weight = torch.tensor([0, 1, 1, 0.5])[torch.randint(4, (ROWS, TASKS))]
            value = (weight * loss(g, y, a, seen)).mean()
            (gradient,) = torch.autograd.grad(value, g)
            feeds = {"logits": logits, "label": y, "weight": weight, "expert_correct": a, "expert_answered": seen}
            results = {"value": value.float(), "gradient": gradient.float()}
            recorded |= {f"{name}/{regime}/{key}": x for key, x in (feeds | results).items()}
    return recorded
