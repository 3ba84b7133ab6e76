"""A model: one of torchvision's classifiers, trained with Adam. It resumes after pre-emption."""

from typing import Any

import torch
import torchvision
from torch.utils.data import DataLoader

import handoff

job = handoff.job()
params: dict[str, Any] = {"arch": "resnet18", "epochs": 10, "batch_size": 128, "lr": 0.001} | job.params
device = "cuda" if torch.cuda.is_available() else "cpu"
mean, std = (torch.tensor(job.input[name], device=device).view(-1, 1, 1) for name in ("mean", "std"))

torch.manual_seed(job.seed)
model = torchvision.models.get_model(params["arch"], num_classes=len(job.classes)).to(device)
optimizer = torch.optim.Adam(model.parameters(), params["lr"])


def forward(images: torch.Tensor) -> Any:
    x = (images.to(device).permute(0, 3, 1, 2) / 255 - mean) / std
    return model(x.expand(-1, 3, -1, -1))  # torchvision's models take three channels


first_epoch = 0
if (job.checkpoints / "last.pt").exists():
    saved = torch.load(job.checkpoints / "last.pt", map_location=device)
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    first_epoch = saved["epochs"]
    print(f"resuming after epoch {first_epoch}")

batches = DataLoader(job.dataset("train"), params["batch_size"], shuffle=True, drop_last=True)
for epoch in range(first_epoch, params["epochs"]):
    torch.manual_seed(job.seed * 100_000 + epoch)  # so that a resumed run draws the same batches
    for step, (images, labels) in enumerate(batches, epoch * len(batches) + 1):
        loss = torch.nn.functional.cross_entropy(forward(images), labels.to(device), ignore_index=-1)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        job.progress(step, params["epochs"] * len(batches), loss)
    with job.saving("last.pt") as path:
        torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict(), "epochs": epoch + 1}, path)
    print(f"finished epoch {epoch + 1}")

model.eval()
with torch.no_grad():
    for split in job.wanted:
        job.write(split, logits=torch.cat([forward(images) for images, _ in DataLoader(job.dataset(split), 256)]))
