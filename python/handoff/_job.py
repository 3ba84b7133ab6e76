"""A job's folder."""

from __future__ import annotations

import contextlib
import json
import math
import os
import platform
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ._data import Array, Dataset, Outcome, load

LAYOUT_VERSION = 1
SPLITS = ("train", "holdout", "calibration", "test")
PROGRESS_EVERY = 0.1  # seconds


class Job:
    """One run of a command: a model, a rule or a method, on one seed of one point of a sweep."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).resolve()
        described = json.loads((self.folder / "job.json").read_text(encoding="utf-8"))
        if described["version"] != LAYOUT_VERSION:
            raise RuntimeError(f"the job has layout {described['version']}, and this module reads {LAYOUT_VERSION}")
        self.role: str = described["role"]  # "model", "rule" or "method"
        self.seed: int = described["seed"]
        self.params: dict[str, Any] = described["params"]
        self.classes: list[str] = described["classes"]
        self.tasks: list[str] = described["tasks"]
        self.input: dict[str, Any] = described["input"]  # the examples' kind, shape, mean and std
        self.wanted: list[str] = described["wanted"]  # the splits to write
        self.stages: list[str] = [stage["name"] for stage in described["stages"]]
        self.experts: list[str] = [stage["name"] for stage in described["stages"] if stage.get("expert")]
        self.deciding: str | None = described.get("deciding")  # the stage that a rule's scores speak for leaving
        self.checkpoints = self.folder / "checkpoints"  # survives pre-emption
        self._rows: dict[str, int] = described["rows"]
        self._reported = -math.inf
        self._save_json("outputs/environment.json", _environment())

    def arrays(self, split: str) -> tuple[Any, Any]:
        """Returns a split's examples and labels. Either is None if the data lacks it or it is withheld."""
        folder = self._split(split)
        x = load(folder / "x.npy")
        if (folder / "index.npy").exists():
            images = self.dataset(split)
            x = np.empty((len(images), *self._image_shape()), np.uint8)
            for row in range(len(images)):
                x[row] = images[row][0]
        return x, self.labels(split)

    def labels(self, split: str) -> Any:
        """Returns a split's labels, with the sweep's noise and -1 where masked, or None if they are withheld."""
        return load(self._split(split) / "y.npy")

    def dataset(self, split: str, transform: Callable[[Array], Any] | None = None) -> Dataset:
        """Returns a split as a data set for a DataLoader. Only the rows in use are in memory."""
        return Dataset(self._split(split), self._rows[split], self._image_shape(), transform)

    def texts(self, split: str) -> list[str]:
        """Returns the texts of a split of text data, as they were before tokenising."""
        return json.loads((self._split(split) / "texts.json").read_text(encoding="utf-8"))

    def rows(self, split: str) -> Array:
        """Returns where each row of a split lies in the data's file."""
        return np.load(self._split(split) / "rows.npy")

    def stage(self, name: str, split: str) -> Outcome:
        """Returns a stage's outcome. Where the labels are withheld, so is all that would betray them."""
        if name not in self.stages:
            raise ValueError(f"this job is given no stage {name!r}; it has {self.stages}")
        return Outcome.read(self._split(split) / f"stage-{self.stages.index(name)}")

    def expert(self, split: str, name: str | None = None) -> Any:
        """Returns an expert's answers, with -1 for none, or None where the labels are withheld."""
        if name is None and len(self.experts) != 1:
            raise ValueError(f"this job has the experts {self.experts}; job.expert needs one, or its name")
        return self.stage(name or self.experts[0], split).answer

    def write(self, split: str, *, probabilities: Any = None, logits: Any = None, score: Any = None) -> None:
        """Writes what is given of a split's outcome. Each is an array or a tensor, with a row for each example."""
        if split not in self._rows:
            raise ValueError(f"there are no {split!r} rows; write those of job.wanted, {self.wanted}")
        cells = (self._rows[split], len(self.tasks)) if len(self.tasks) > 1 else (self._rows[split],)
        by_class = (*cells, len(self.classes))
        scores = (*cells, len(self.experts)) if self.role == "method" and len(self.experts) > 1 else cells
        given = {"probabilities": (probabilities, by_class), "logits": (logits, by_class), "score": (score, scores)}
        for name, (values, shape) in given.items():
            if values is None:
                continue
            array = _to_array(values)
            if array.shape not in (shape, (*shape, 1)):
                raise ValueError(f"got {name} of shape {array.shape} for the {split} rows, which need shape {shape}")
            if np.isnan(array).any():
                raise ValueError(f"got NaN in the {name} of {split} row {np.argwhere(np.isnan(array))[0, 0]}")
            with _replacing(self.folder / "outputs" / f"{split}.{name}.npy") as path, path.open("wb") as file:
                np.save(file, array)

    def progress(self, done: float, total: float, loss: Any = None) -> None:
        """Says how far the job has come, and that it has not hung. It is cheap enough for every step."""
        if time.monotonic() - self._reported < PROGRESS_EVERY and done < total:
            return
        self._reported = time.monotonic()
        report = {"done": float(done), "total": float(total)}
        if loss is not None and math.isfinite(value := _to_array(loss).item()):
            report["loss"] = value
        self._save_json("progress.json", report)

    def saving(self, name: str) -> contextlib.AbstractContextManager[Path]:
        """Gives a path to write to, which becomes the checkpoint `name` once the block has ended without an error."""
        return _replacing(self.checkpoints / name)

    def _split(self, split: str) -> Path:
        if split not in self._rows:
            problem = f"the sweep has no {split} rows" if split in SPLITS else f"there is no split {split!r}"
            raise ValueError(f"{problem}; this job has {list(self._rows)}")
        return self.folder / "inputs" / split

    def _image_shape(self) -> tuple[int, ...]:
        return tuple(self.input.get(axis, 0) for axis in ("stored_height", "stored_width", "channels"))

    def _save_json(self, name: str, value: Any) -> None:
        with _replacing(self.folder / name) as path:
            path.write_text(json.dumps(value), encoding="utf-8")


@contextlib.contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """Lets nobody see half a file, also where several processes write it."""
    partial = path.with_name(f"{path.name}.{os.getpid()}.tmp")
    partial.parent.mkdir(parents=True, exist_ok=True)
    yield partial
    partial.replace(path)


def _to_array(values: Any) -> Array:
    if hasattr(values, "detach"):  # a PyTorch tensor, perhaps on a GPU or of a type that NumPy lacks
        values = values.detach().cpu()
        values = values.float() if values.element_size() < 4 else values
    array = np.asarray(values)
    return array if array.dtype == np.float32 else array.astype(np.float64)


def _environment() -> dict[str, Any]:
    """Lists packages by the names of their folders, which is far quicker than reading their metadata."""
    packages: dict[str, str] = {}
    for folder in sys.path:
        for found in sorted(Path(folder).glob("*-*.*-info")):
            name, version = found.stem.split("-")[:2]
            packages.setdefault(name, version)
    interpreter = f"{platform.python_implementation()} {platform.python_version()} at {sys.executable}"
    return {"interpreter": interpreter, "packages": packages}
