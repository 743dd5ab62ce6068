"""Earlier releases, taken from git, and what a study that one of them made holds."""

import json
import os
import subprocess
import sys

from support.studies import ROOT, snapshot

FIRST_RELEASE = "186a2ea"
SECOND_RELEASE = "61cff7b"
COSTLY_RULES = {
    "extract_frames",
    "index_dataset",
    "prepare_baseline",
    "pretrain",
    "embed",
    "embed_colour",
    "finetune",
    "train_temporal",
}


class Release:
    """The files of a commit, and a way to run its code in place of the present code."""

    def __init__(self, commit, root):
        self.root = root
        archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", root], input=archive, check=True)
        snakefile = self.python(root, "-c", "import endostride; print(endostride.snakefile())")
        assert str(root) in snakefile

    def python(self, folder, *arguments):
        """Runs Python in `folder`, and returns what it prints. `support` is the release's too."""
        path = os.pathsep.join([str(self.root / "workflow"), str(self.root / "tests")])
        done = subprocess.run(
            [sys.executable, *arguments],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": path},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr[-4000:]
        return done.stdout

    def script(self, folder, code, argument=None):
        """Runs `code`, which finds `argument` as JSON in sys.argv[1]."""
        return self.python(folder, "-c", code, json.dumps(argument))


def costly(jobs):
    """Of jobs that are counted by rule, those that a user would not want done again."""
    return {rule: count for rule, count in jobs.items() if rule in COSTLY_RULES}


def stored_work(folder):
    """When each file of frames, weights or embeddings was written."""

    def is_work(path):
        is_embeddings = path.suffix == ".parquet" and "embeddings" in path.parts
        return is_embeddings or path.suffix in (".arrow", ".safetensors")

    return {path: time for path, time in snapshot(folder / "results").items() if is_work(path)}
