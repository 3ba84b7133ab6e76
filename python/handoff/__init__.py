"""Reads the data of a Handoff job, and writes its outcome.

    job = handoff.job()
    model = train(*job.arrays("train"))
    for split in job.wanted:
        job.write(split, probabilities=model(job.arrays(split)[0]))
"""

from __future__ import annotations

import os

from ._data import Dataset, Outcome
from ._job import Job

__all__ = ["Dataset", "Job", "Outcome", "job"]


def job(folder: str | os.PathLike[str] | None = None) -> Job:
    """Returns the job that this process runs, or the one that `handoff unpack` wrote to a folder."""
    folder = folder or os.environ.get("HANDOFF_JOB")
    if not folder:
        raise RuntimeError(
            "this script is not running as a job; to run it by hand, "
            "call `handoff unpack SWEEP JOB --out DIR` and set HANDOFF_JOB=DIR"
        )
    return Job(folder)
