"""The arrays of one split."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from typing import TypeAlias

Array: TypeAlias = NDArray[Any]


def load(path: Path) -> Array | None:
    """Maps a file into memory, if it is there. Changing the array leaves the file as it is."""
    return np.asarray(np.load(path, mmap_mode="c")) if path.exists() else None


@dataclass(frozen=True)
class Outcome:
    """What a stage did on the rows of a split. A column that it lacks, or that must stay unknown, is None."""

    probabilities: Array | None
    answer: Array | None  # a class, or -1 for none
    confidence: Array | None  # higher is surer
    signals: Array | None  # further numbers, along the last axis
    cost: Array | None  # where rows differ in it
    quality: Array | None  # 1 if right, 0 if wrong, a grade between them, or NaN without an answer

    @classmethod
    def read(cls, folder: Path) -> Outcome:
        return cls(*(load(folder / f"{column.name}.npy") for column in fields(cls)))

    def __getitem__(self, column: str) -> Array | None:
        return vars(self)[column]


class Dataset:
    """A map-style data set, which reads each example from disk when it is asked for.

    An item is (x, y), with -1 for y where the labels are withheld, as a DataLoader cannot batch None.
    """

    def __init__(
        self, folder: Path, rows: int, image: tuple[int, ...], transform: Callable[[Array], Any] | None
    ) -> None:
        self._folder, self._rows, self._image, self._transform = folder, rows, image, transform
        self._x, self._index, self._y = (load(folder / f"{name}.npy") for name in ("x", "index", "y"))
        self._shards = str(folder.parent / "shards")
        if self._x is None and self._index is None:
            raise ValueError("the data has labels alone, and no examples")

    def __reduce__(self) -> tuple[Any, ...]:
        # A DataLoader's processes then map the files themselves, and are not sent their content.
        return Dataset, (self._folder, self._rows, self._image, self._transform)

    def __len__(self) -> int:
        return self._rows

    def __getitem__(self, row: int) -> tuple[Any, Any]:
        x = self._read(row) if self._x is None else self._x[row].copy()
        return self._transform(x) if self._transform else x, -1 if self._y is None else self._y[row]

    def _read(self, row: int) -> Array:
        assert self._index is not None
        shard, offset = self._index[row]
        image = np.empty(self._image, np.uint8)
        with open(f"{self._shards}/{shard}", "rb") as file:
            file.seek(offset)
            if file.readinto(image.data) != image.size:
                raise OSError(f"{file.name} ends before row {row}")
        return image
