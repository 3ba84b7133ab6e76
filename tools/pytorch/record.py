#!/usr/bin/env python3
"""Records the values from PyTorch that the Go tests and `handoff selftest` are held to.

Needs torch, torchvision and safetensors, and rewrites the recordings in place.
"""

from pathlib import Path

import record_losses
import record_networks
import record_ops
import record_recipes
import record_team_losses
import torch
from safetensors.torch import save_file
from torch import Tensor

NETWORKS = Path(__file__).resolve().parents[2] / "internal" / "nn"


def record_types() -> dict[str, Tensor]:
    """The same numbers in every type that Handoff reads."""
    numbers = torch.tensor([[0, -1.5, 2**-24], [49152, -(2**-14), torch.inf]])
    floats = {"f16": numbers.half(), "bf16": numbers.bfloat16(), "f32": numbers, "f64": numbers.double()}
    return floats | {"i32": torch.tensor([-3, 7]).int(), "i64": torch.tensor(-3)}


def main() -> None:
    torch.set_num_threads(1)
    for path, record in {
        "graph/testdata/ops": record_ops.record,
        "loss/testdata/losses": record_losses.record,
        "loss/testdata/team-losses": record_team_losses.record,
        "conformance/recorded/networks": lambda: record_networks.record() | record_recipes.record(),
        "../format/safetensors/testdata/types": record_types,
    }.items():
        target = NETWORKS / f"{path}.safetensors"
        target.parent.mkdir(exist_ok=True)
        save_file(
            {key: x.detach().contiguous().clone() for key, x in record().items()}, target, {"torch": torch.__version__}
        )
        print(f"{target.relative_to(NETWORKS.parents[1])}: {target.stat().st_size} bytes")


if __name__ == "__main__":
    main()
