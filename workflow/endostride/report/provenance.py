"""Gathers what a reader needs to repeat a study: versions, commit and hardware."""

import os
import platform
import shutil
import subprocess
from datetime import UTC, datetime
from importlib.metadata import version

from endostride.config.load import workflow_root

_PACKAGES = (
    "endostride",
    "snakemake",
    "torch",
    "timm",
    "scikit-learn",
    "umap-learn",
    "av",
    "numpy",
)


def provenance() -> dict[str, str]:
    """Returns the time, the commit, the machine and the versions, by their headings in the report.

    They are those of the process that writes the report, and not of those that trained encoders.
    """
    return {
        "Written": datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC"),
        "Commit": _commit(),
        "Machine": f"{platform.platform()}, {os.cpu_count()} cores",
        "Python": platform.python_version(),
        "Packages": ", ".join(f"{name} {version(name)}" for name in _PACKAGES),
    }


def _commit() -> str:
    """Returns the workflow's git commit, or else why it is not known."""
    if not (workflow_root() / ".git").exists() or not shutil.which("git"):
        return "not run from a git checkout"
    command = ["git", "describe", "--always", "--abbrev=40", "--dirty= with uncommitted changes"]
    answer = subprocess.run(
        command, cwd=workflow_root(), capture_output=True, text=True, check=False
    )
    return answer.stdout.strip() or "unknown"
