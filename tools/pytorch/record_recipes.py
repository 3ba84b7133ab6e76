"""Whole training runs in float64, one for each setting of `train:`, for internal/nn/conformance."""

import math
from dataclasses import dataclass

import models
import torch
from record_networks import CLASSES, CORNER, draw_batch, summarise, uniform, with_drawn_weights
from torch import Tensor, nn, optim
from torch.nn import functional

ROWS, SHAPE = 28, (9, 7, 3)
TEMPERATURE, TEACHER_WEIGHT = 3.0, 0.7


@dataclass(frozen=True)
class Recipe:
    """Batches come in the order of the rows. With several epochs, a batch holds them all."""

    epochs: int = 1
    batch: int = 5
    micro: int = 5
    lr: float = 0.02
    label_smoothing: float = 0.0
    mixup: bool = False  # with alpha 1/2, whose quantiles have a closed form
    clip_norm: float = 0.0
    freeze: tuple[str, ...] = ()
    patience: int = 0
    distill: bool = False


RECIPES = {
    "label-smoothing": Recipe(label_smoothing=0.2),
    "mixup": Recipe(mixup=True),
    "clip-norm": Recipe(clip_norm=3),
    "freeze-backbone": Recipe(freeze=("conv1", "bn1", "layer1", "layer2", "layer3")),
    "freeze-middle": Recipe(freeze=("layer1.0.bn1", "layer2")),
    "distill": Recipe(distill=True),
    "patience": Recipe(epochs=20, batch=ROWS, micro=ROWS, patience=2),
    "together": Recipe(micro=4, label_smoothing=0.1, mixup=True, clip_norm=3, freeze=("conv1", "bn1"), distill=True),
}


def loss_of(model: nn.Module, recipe: Recipe, x: Tensor, y: Tensor, teacher: Tensor, own_share: float) -> Tensor:
    """Mixes as torchvision.transforms.v2.MixUp does: each row with the one before it."""
    logits = model(own_share * x + (1 - own_share) * x.roll(1, 0))
    total = logits.new_zeros(())
    for shift, share in enumerate([own_share, 1 - own_share]):
        loss = functional.cross_entropy(logits, y.roll(shift), label_smoothing=recipe.label_smoothing)
        if recipe.distill:
            student, target = (logits / TEMPERATURE).log_softmax(1), (teacher.roll(shift, 0) / TEMPERATURE).softmax(1)
            divergence = functional.kl_div(student, target, reduction="batchmean")
            loss = (1 - TEACHER_WEIGHT) * loss + TEACHER_WEIGHT * TEMPERATURE**2 * divergence
        total = total + share * loss
    return total


def snapshot(model: nn.Module) -> dict[str, Tensor]:
    return {key: x.clone() for key, x in model.state_dict().items()}


def record_recipe(recipe: Recipe, seed: int) -> dict[str, Tensor] | None:
    """Returns None if the run is too near a corner of ReLU, or does not show what its setting does."""
    model = with_drawn_weights(models.build("resnet8", CLASSES, width=4), seed)
    nearest: list[float] = []
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.state_dict()["running_mean"].fill_(0.25)
            module.state_dict()["running_var"].fill_(0.5)
        elif isinstance(module, nn.ReLU):
            module.register_forward_pre_hook(lambda m, x: nearest.append(x[0].abs().min().item() if m.training else 1))
    frozen = [model.get_submodule(name).requires_grad_(False) for name in recipe.freeze]
    trained = [p for p in model.parameters() if p.requires_grad]
    optimiser = optim.SGD(trained, lr=recipe.lr, momentum=0.9, weight_decay=0.05)
    (x, y), (held_x, held_y) = draw_batch(1, ROWS, SHAPE), draw_batch(2, ROWS, SHAPE)
    teacher = 12 * uniform(0, "teacher", [ROWS, CLASSES])
    before, after, best, best_epoch, step = snapshot(model), {}, -1, 0, 0
    losses: list[float] = []
    clipped: set[bool] = set()
    for epoch in range(1, recipe.epochs + 1):
        model.train()
        for layer in frozen:
            layer.eval()
        losses.append(0)
        for batch in torch.arange(ROWS).split(recipe.batch):
            step += 1
            u = uniform(seed, "mixup", [step + 1])[step].item()
            own_share = math.sin(math.pi * u / 2) ** 2 if recipe.mixup else 1
            optimiser.zero_grad()
            for part in batch.split(recipe.micro):
                loss = loss_of(model, recipe, x[part], y[part], teacher[part], own_share) * len(part)
                (loss / len(batch)).backward()
                losses[-1] += loss.item() / ROWS
            if recipe.clip_norm:
                clipped.add(nn.utils.clip_grad_norm_(trained, recipe.clip_norm).item() > recipe.clip_norm)
            optimiser.step()
        if min(nearest) < CORNER:
            return None
        right = int((model.eval()(held_x).argmax(1) == held_y).sum())
        if right > best:
            after, best, best_epoch = snapshot(model), right, epoch
        if epoch - best_epoch == recipe.patience > 0:
            break
    if len(clipped) == 1 or (recipe.patience and not 1 < best_epoch < len(losses) < recipe.epochs):
        return None
    changes = summarise({key: (value - before[key]).double() for key, value in after.items()})
    return {"seed": torch.tensor(seed), "losses": torch.tensor(losses), "changes": changes}


def record() -> dict[str, Tensor]:
    recorded: dict[str, Tensor] = {}
    for name, recipe in RECIPES.items():
        tensors = next(filter(None, (record_recipe(recipe, seed) for seed in range(1000))))
        recorded |= {f"{name}/{key}": x.float() for key, x in tensors.items()}
    return recorded
