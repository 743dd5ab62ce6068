"""Whatever a user does to a study between runs, the tables are those of a fresh run.

Every kind of edit happens once, in a random order. The runs are in this process, except after the
edits that Snakemake itself has to cope with.

ENDOSTRIDE_RANDOM_STEPS and ENDOSTRIDE_RANDOM_SEED choose a longer or another sequence.
"""

import importlib
import io
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from contextlib import chdir, contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from endostride.cli import main
from endostride.datasets.fingerprints import measure
from endostride.errors import StudyError
from support.studies import (
    DATA_RULES,
    ENCODER_RULES,
    EVALUATION_RULES,
    NO_EXTRAS,
    planned,
    run_jobs,
    small,
    snakemake,
    snakemake_command,
    spoil,
    wait_for,
)
from support.videos import footage, write_video

TABLES = ("results/table1.tex", "results/tables/anomaly.tex", "results/tables/clinical.tex")
SPLIT = "results/splits/mine.json"
RULES = (*DATA_RULES, *ENCODER_RULES, *EVALUATION_RULES)
RULES += ("aggregate", "write_tables", "score_clinical")
WEIGHTS = "results/baselines/weights.npy"
"""The plug-in's, in a folder that `clean` looks through."""
UNSAMPLED_FRAME = 4
"""It lies between the blocks of a video that its quick fingerprint reads."""
NET = """
import numpy, torch
import layers

class Net(torch.nn.Module):
    def __init__(self, weights):
        super().__init__()
        self.matrix = torch.from_numpy(numpy.load(weights))

    def forward(self, clips):
        return layers.bend(clips.float().mean(dim=(1, 3, 4)) / 255 @ self.matrix)
"""
LAYERS = "def bend(values):\n    return (values * {frequency}).sin()\n"


def new_video(number):
    recording = {"number": number, "file": f"{number}.avi", "content": number, "blanked": False}
    return recording | {"mask": "", "end": 25}


def holds(path, content):
    return path.exists() and path.read_bytes() == content


@contextmanager
def as_a_new_process(folder):
    """A plug-in's modules are imported afresh, and from this folder."""
    with chdir(folder), pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        patch.setattr(sys, "dont_write_bytecode", True)
        importlib.invalidate_caches()
        try:
            yield
        finally:
            for module in ("net", "layers"):
                sys.modules.pop(module, None)


class User:
    """Keeps its own account of the study, so that the checks rest on nothing in the workflow."""

    def __init__(self, folder, rng):
        self.folder, self.rng = folder, rng
        self.videos = {f"v{number}": new_video(number) for number in range(5)}
        self.settings = {"strides": [1], "seeds": [0], "baselines": [], "steps": 3, "c": 1}
        self.plugin = {"weights": 0, "frequency": 3}
        self.numbers = iter(range(10, 10**6))
        self.inputs = {}
        """Every file that the user has made, with its bytes."""
        self.trained = {}
        """By what an encoder was trained on: the files that hold its weights, with their bytes."""
        for video in self.videos.values():
            self.film(video)

    def film(self, video):
        frames = footage(video["content"], size=128)
        frames[15:25, 40:88, 40:88] = (250, 250, 40)
        if video["blanked"]:
            frames[UNSAMPLED_FRAME] = 0
        path = write_video(self.folder / video["file"], frames, "rawvideo", pix_fmt="bgr24")
        self.inputs[video["file"]] = path.read_bytes()

    def write_inputs(self):
        """Writes those that have changed, or that the user has deleted with their folder."""
        videos = [f"{name},{v['file']},{v['mask']}\n" for name, v in self.videos.items()]
        labels = [
            f"{name},{frame},{int(15 <= frame < video['end'])}\n"
            for name, video in self.videos.items()
            for frame in range(40)
        ]
        texts = {
            "videos.csv": "video,path,mask\n" + "".join(videos),
            "labels.csv": "video,frame,polyp\n" + "".join(labels),
            "study.yaml": yaml.safe_dump(self.config),
            "net.py": NET,
            "layers.py": LAYERS.format(frequency=self.plugin["frequency"]),
        }
        matrix = np.random.default_rng(self.plugin["weights"]).normal(size=(3, 4))
        np.save(weights := io.BytesIO(), matrix.astype(np.float32))
        self.inputs |= {name: text.encode() for name, text in texts.items()}
        self.inputs[WEIGHTS] = weights.getvalue()
        self.copy_inputs(self.folder)

    def copy_inputs(self, folder):
        for name in self.lost_inputs(folder):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(self.inputs[name])

    def lost_inputs(self, folder):
        return [name for name, content in self.inputs.items() if not holds(folder / name, content)]

    @property
    def config(self):
        steps, c = self.settings["steps"], self.settings["c"]
        grid = {key: self.settings[key] for key in ("strides", "seeds")}
        return small(
            NO_EXTRAS,
            grid,
            baselines=["net", *self.settings["baselines"]],
            encoders={"net": {"kind": "net:Net", "weights": WEIGHTS}},
            pretrain={"steps": steps},
            evaluate={"probe": {"c": [c]}},
        )

    def any_video(self):
        return self.rng.choice(sorted(self.videos))

    def any_stored(self, kind):
        """Each top folder is as likely as any other. The split is the one thing not derived."""
        found = {}
        for path in sorted(self.folder.glob("results/**/*")):
            top = path.relative_to(self.folder).parts[1]
            if kind(path) and top != "splits" and path != self.folder / WEIGHTS:
                found.setdefault(top if path.parent.name != "results" else "", []).append(path)
        return self.rng.choice(found[self.rng.choice(sorted(found))])

    def correct_a_label(self):
        self.videos[self.any_video()]["end"] = self.rng.randrange(20, 30)

    def rename_a_video(self):
        self.videos[f"v{next(self.numbers)}"] = self.videos.pop(self.any_video())

    def replace_a_video(self):
        (video := self.videos[self.any_video()])["content"] = next(self.numbers)
        self.film(video)

    def move_a_video(self):
        video = self.videos[self.any_video()]
        old, video["file"] = video["file"], f"{next(self.numbers)}.avi"
        (self.folder / old).rename(self.folder / video["file"])
        self.inputs[video["file"]] = self.inputs.pop(old)

    def blank_a_frame(self):
        video = self.videos[self.any_video()]
        samples = measure(self.folder / video["file"])
        video["blanked"] = not video["blanked"]
        self.film(video)
        assert measure(self.folder / video["file"]) == samples

    def add_or_drop_a_video(self):
        if len(self.videos) > 5:
            del self.videos[max(self.videos, key=lambda name: self.videos[name]["number"])]
            return
        number = next(self.numbers)
        self.videos[f"v{number}"] = new_video(number)
        self.film(self.videos[f"v{number}"])

    def replace_the_plugins_weights(self):
        self.plugin["weights"] = next(self.numbers)

    def edit_the_plugins_helper(self):
        self.plugin["frequency"] = next(self.numbers)

    def clean(self, *flags):
        with as_a_new_process(self.folder):
            assert main(["clean", "--yes", *flags]) == 0
        assert not self.lost_inputs(self.folder)

    def change_and_clean(self):
        """No trained weights may go, not even those that the change has left unused."""
        changed = self.change_a_setting(self.rng.choice(["strides", "steps"]))
        self.write_inputs()
        weights = set(self.folder.glob("results/encoders/**/*.safetensors"))
        self.clean()
        assert set(self.folder.glob("results/encoders/**/*.safetensors")) == weights
        return changed

    def clean_everything(self):
        self.clean("--irreplaceable")
        assert len(list(self.folder.glob("results/frames/*"))) <= len(self.videos)

    def toggle_a_mask(self):
        video = self.videos[self.any_video()]
        video["mask"] = "" if video["mask"] else "0 0 32 32"

    def change_a_setting(self, key=None):
        choices = {
            "strides": ([1], [2]),
            "seeds": ([0], [0, 1]),
            "baselines": ([], ["colour"]),
            "steps": (3, 4),
            "c": (1, 7),
        }
        key = key or self.rng.choice(sorted(choices))
        self.settings[key] = next(each for each in choices[key] if each != self.settings[key])
        return key

    def delete_a_file(self):
        (path := self.any_stored(Path.is_file)).unlink()
        return path

    def delete_a_folder(self):
        shutil.rmtree(path := self.any_stored(Path.is_dir))
        return path

    def delete_the_bookkeeping(self):
        pattern = self.rng.choice([".snakemake", "logs", "benchmarks", "results/**/checkpoints"])
        for path in list(self.folder.glob(pattern)):
            shutil.rmtree(path)
        return pattern

    def damage_a_file(self):
        path = self.any_stored(lambda path: path.is_file() and path.stat().st_size)
        spoil(path, self.rng.random())
        return path

    def change_and_kill(self):
        changed, everything = self.change_a_setting(), self.rng.random() < 0.5
        self.write_inputs()
        command = snakemake_command(self.folder, self.config, *TABLES)
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, cwd=self.folder, start_new_session=True, **quiet) as process:
            time.sleep(self.rng.uniform(2, 14))
            with suppress(ProcessLookupError):
                (os.killpg if everything else os.kill)(process.pid, signal.SIGKILL)
        wait_for(lambda: not has_members(process.pid))
        snakemake(self.folder, self.config, "--unlock")
        return changed, "all processes" if everything else "Snakemake alone"

    def cells(self):
        split = json.loads((self.folder / SPLIT).read_text())["videos"]
        train = [video for name, video in self.videos.items() if split[name]["split"] == "train"]
        pixels = frozenset((v["content"], v["blanked"], v["mask"]) for v in train)
        return {
            (pixels, self.settings["steps"], stride, seed)
            for stride in self.settings["strides"]
            for seed in self.settings["seeds"]
        }


def has_members(group):
    for status in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            state, _, its_group = status.read_text().rpartition(")")[2].split()[:3]
            if int(its_group) == group and state != "Z":
                return True
    return False


def run_with_snakemake(user):
    """Returns the output of a run that fails."""
    output = snakemake(user.folder, user.config, *TABLES, succeeds=None)
    return None if output.succeeded else output[-6000:]


def run_here(user):
    """Returns the message of a run that fails."""
    try:
        with as_a_new_process(user.folder):
            run_jobs(planned(user.config), *RULES)
    except StudyError as error:
        return str(error)
    return None


def run_to_the_end(user, run):
    """Only a job that has just set a damaged file aside may fail."""
    for _ in range(4):
        if not (failure := run(user)):
            return
        assert "Start the workflow again to have it made anew" in failure, failure
    raise AssertionError(failure)


def fresh_run(user, folder):
    """It is skipped if `folder` holds one of the same inputs."""
    split = (user.folder / SPLIT).read_bytes()
    if not user.lost_inputs(folder) and holds(folder / SPLIT, split):
        return
    shutil.rmtree(folder, ignore_errors=True)
    user.copy_inputs(folder)
    (folder / SPLIT).parent.mkdir()
    (folder / SPLIT).write_bytes(split)
    with as_a_new_process(folder):
        run_jobs(planned(user.config), *RULES)


def attempts_at_training(folder):
    return set(folder.glob("results/encoders/*/*/tensorboard/events*"))


@pytest.mark.slow
def test_tables_are_current_and_nothing_is_lost_or_trained_needlessly(tmp_path):
    rng = random.Random(int(os.environ.get("ENDOSTRIDE_RANDOM_SEED", 0)))
    (folder := tmp_path / "study").mkdir()
    user, story = User(folder, rng), []
    for_snakemake = [user.change_and_kill, user.delete_a_file, user.delete_a_folder]
    actions = [
        *(user.correct_a_label, user.change_a_setting, user.add_or_drop_a_video),
        *(user.rename_a_video, user.move_a_video, user.replace_a_video),
        *(user.blank_a_frame, user.toggle_a_mask),
        *(user.replace_the_plugins_weights, user.edit_the_plugins_helper),
        *(user.change_and_clean, user.clean_everything),
        *(user.delete_the_bookkeeping, user.damage_a_file, *for_snakemake),
    ]
    steps = int(os.environ.get("ENDOSTRIDE_RANDOM_STEPS", len(actions)))
    sequence = [lambda: "the first run"]
    while len(sequence) <= steps:
        sequence += rng.sample(actions, len(actions))
    for step, action in enumerate(sequence[: steps + 1]):
        before = attempts_at_training(folder)
        story.append((step, action.__name__, action()))
        print(*story[-1], flush=True)
        user.write_inputs()
        safe = {
            cell
            for cell, files in user.trained.items()
            if any(holds(path, content) for path, content in files.items())
        }
        run_to_the_end(user, run_with_snakemake if action in for_snakemake else run_here)

        assert not user.lost_inputs(folder), story
        trained = {path.parents[1] for path in attempts_at_training(folder) - before}
        assert len(trained) <= len(user.cells() - safe), story
        fresh_run(user, fresh := tmp_path / "fresh")
        for table in TABLES:
            assert (folder / table).read_text() == (fresh / table).read_text(), story
        ours, theirs = (pd.read_csv(f / "results/metrics.csv") for f in (folder, fresh))
        assert ours.drop(columns="predictions").equals(theirs.drop(columns="predictions")), story
        for cell in user.cells():
            (made,) = fresh.glob(f"results/encoders/*-stride{cell[2]}-*/seed{cell[3]}")
            files = (folder / made.relative_to(fresh)).rglob("*.safetensors")
            known = {path: path.read_bytes() for path in files}
            user.trained[cell] = user.trained[cell] if cell in safe else known
