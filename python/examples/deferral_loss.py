"""A method of learning to defer: an MLP with one more output than there are classes, and a new loss.

The loss is a focal form of L_CE (Mozannar and Sontag 2020). With gamma 0 it is the built-in `lce`.
"""

import math

import torch
from torch import nn

import handoff

job = handoff.job()
params = {"gamma": 1, "hidden": 64, "epochs": 10, "batch_size": 128, "lr": 0.001} | job.params
classes = len(job.classes)


def focal_lce(outputs: torch.Tensor, labels: torch.Tensor, answers: torch.Tensor) -> torch.Tensor:
    """Pulls towards the label, and towards deferring where the expert is right; less so where the net is sure."""
    log_s = outputs.log_softmax(1)
    terms = -((1 - log_s.detach().exp()) ** params["gamma"]) * log_s / math.log(2)
    return (terms.gather(1, labels[:, None])[:, 0] + (answers == labels) * terms[:, classes]).mean()


def features(split: str) -> torch.Tensor:
    x = torch.from_numpy(job.arrays(split)[0]).float()
    if job.input["kind"] == "image":
        x = (x / 255 - torch.tensor(job.input["mean"])) / torch.tensor(job.input["std"])
    return x.flatten(1)


torch.manual_seed(job.seed)
x, y, answers = features("train"), torch.from_numpy(job.labels("train")), torch.from_numpy(job.expert("train"))
usable = torch.nonzero((y >= 0) & (answers >= 0))[:, 0]
net = nn.Sequential(nn.Linear(x.shape[1], params["hidden"]), nn.ReLU(), nn.Linear(params["hidden"], classes + 1))
optimizer = torch.optim.Adam(net.parameters(), params["lr"])
steps = params["epochs"] * math.ceil(len(usable) / params["batch_size"])
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)

for _ in range(params["epochs"]):
    for rows in usable[torch.randperm(len(usable))].split(params["batch_size"]):
        loss = focal_lce(net(x[rows]), y[rows], answers[rows])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        job.progress(schedule.last_epoch, steps, loss)

with torch.no_grad():
    for split in job.wanted:
        outputs = net(features(split))
        logits = outputs[:, :classes]
        job.write(split, logits=logits, score=outputs[:, classes] - logits.amax(1))  # it defers from 0 upwards
