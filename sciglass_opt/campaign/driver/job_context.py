"""The name and the log directory of the SLURM jobs that run a campaign's workers."""

import hashlib
import os
from pathlib import Path

from sciglass_opt.cluster import SlurmJobContext


def create_job_context(campaign_directory: Path, creation_time: float) -> SlurmJobContext:
    """Return the job name and log directory of the campaign in `campaign_directory`, started at `creation_time`.

    A resumed campaign cancels the jobs that a killed run has left, and identifies them by name. The name therefore
    depends on the absolute path, so that a copy of the directory never cancels the jobs of the original.
    """
    absolute_directory = campaign_directory.resolve()
    digest = hashlib.sha256(os.fsencode(f"{absolute_directory} {creation_time}")).hexdigest()
    return SlurmJobContext(absolute_directory / "slurm", f"sciglass-{digest[:10]}")
