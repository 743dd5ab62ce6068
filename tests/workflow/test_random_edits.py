"""Whatever a user does to a study between runs, the tables are those of a fresh run.

ENDOSTRIDE_RANDOM_STEPS and ENDOSTRIDE_RANDOM_SEED choose a longer or another sequence.
"""

import json
import os
import random
import shutil
import signal
import subprocess
import time
from contextlib import chdir, suppress
from pathlib import Path

import pandas as pd
import pytest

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


class User:
    """Keeps its own account of the study, so that the checks rest on nothing in the workflow."""

    def __init__(self, folder, rng):
        self.folder, self.rng = folder, rng
        self.videos = {f"v{n}": {"file": n, "content": n, "mask": "", "end": 25} for n in range(5)}
        self.settings = {"strides": [1], "seeds": [0], "baselines": [], "steps": 3, "c": 1}
        self.numbers = iter(range(10, 10**6))
        self.trained = {}
        """By what an encoder was trained on: the files that hold its weights, with their bytes."""
        for video in self.videos.values():
            self.film(video)

    def film(self, video):
        frames = footage(video["content"])
        frames[15:25, 20:44, 20:44] = (250, 250, 40)
        write_video(self.folder / f"{video['file']}.mp4", frames)

    def write_sheets(self):
        rows = [f"{name},{v['file']}.mp4,{v['mask']}\n" for name, v in self.videos.items()]
        (self.folder / "videos.csv").write_text("video,path,mask\n" + "".join(rows))
        rows = [
            f"{name},{frame},{int(15 <= frame < video['end'])}\n"
            for name, video in self.videos.items()
            for frame in range(40)
        ]
        (self.folder / "labels.csv").write_text("video,frame,polyp\n" + "".join(rows))

    @property
    def config(self):
        steps, c = self.settings["steps"], self.settings["c"]
        grid = {key: self.settings[key] for key in ("strides", "seeds", "baselines")}
        return small(NO_EXTRAS, grid, pretrain={"steps": steps}, evaluate={"probe": {"c": [c]}})

    def any_video(self):
        return self.rng.choice(sorted(self.videos))

    def any_stored(self, kind):
        """Each top folder is as likely as any other. The split is the one thing not derived."""
        found = {}
        for path in sorted(self.folder.glob("results/**/*")):
            top = path.relative_to(self.folder).parts[1]
            if kind(path) and top != "splits":
                found.setdefault(top if path.parent.name != "results" else "", []).append(path)
        return self.rng.choice(found[self.rng.choice(sorted(found))])

    def correct_a_label(self):
        self.videos[self.any_video()]["end"] = self.rng.randrange(20, 30)

    def rename_a_video(self):
        self.videos[f"v{next(self.numbers)}"] = self.videos.pop(self.any_video())

    def replace_a_video(self):
        (video := self.videos[self.any_video()])["content"] = next(self.numbers)
        self.film(video)

    def add_or_drop_a_video(self):
        if len(self.videos) > 5:
            del self.videos[max(self.videos, key=lambda name: self.videos[name]["file"])]
            return
        number = next(self.numbers)
        self.videos[f"v{number}"] = {"file": number, "content": number, "mask": "", "end": 25}
        self.film(self.videos[f"v{number}"])

    def toggle_a_mask(self):
        video = self.videos[self.any_video()]
        video["mask"] = "" if video["mask"] else "0 0 16 16"

    def change_a_setting(self):
        choices = {
            "strides": ([1], [2]),
            "seeds": ([0], [0, 1]),
            "baselines": ([], ["colour"]),
            "steps": (3, 4),
            "c": (1, 7),
        }
        key = self.rng.choice(sorted(choices))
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
        self.write_sheets()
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
        pixels = frozenset((video["content"], video["mask"]) for video in train)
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


def run_to_the_end(user):
    """Only a job that has just set a damaged file aside may fail."""
    for _ in range(4):
        output = snakemake(user.folder, user.config, *TABLES, succeeds=None)
        if output.succeeded:
            return
        assert "Start the workflow again to have it made anew" in output, output[-6000:]
    raise AssertionError(output[-6000:])


def fresh_run(user, folder):
    (folder / SPLIT).parent.mkdir(parents=True)
    for source in (*user.folder.glob("*.mp4"), *user.folder.glob("*.csv"), user.folder / SPLIT):
        shutil.copy(source, folder / source.relative_to(user.folder))
    finals = ("aggregate", "write_tables", "score_clinical")
    with chdir(folder):
        run_jobs(planned(user.config), *DATA_RULES, *ENCODER_RULES, *EVALUATION_RULES, *finals)


def attempts_at_training(folder):
    return set(folder.glob("results/encoders/*/*/tensorboard/events*"))


@pytest.mark.slow
def test_tables_are_current_and_nothing_is_trained_needlessly(tmp_path):
    rng = random.Random(int(os.environ.get("ENDOSTRIDE_RANDOM_SEED", 0)))
    (folder := tmp_path / "study").mkdir()
    user, story = User(folder, rng), []
    actions = [
        *(user.correct_a_label, user.rename_a_video, user.replace_a_video, user.toggle_a_mask),
        *(user.add_or_drop_a_video, user.change_a_setting, user.delete_the_bookkeeping),
        *(user.delete_a_file, user.delete_a_folder, user.damage_a_file, user.change_and_kill) * 2,
    ]
    sequence = [lambda: "the first run"]
    while len(sequence) <= (steps := int(os.environ.get("ENDOSTRIDE_RANDOM_STEPS", 8))):
        sequence += rng.sample(actions, len(actions))
    for step, action in enumerate(sequence[: steps + 1]):
        before = attempts_at_training(folder)
        story.append((step, action.__name__, action()))
        print(*story[-1], flush=True)
        user.write_sheets()
        safe = {
            cell
            for cell, files in user.trained.items()
            if any(
                path.exists() and path.read_bytes() == content for path, content in files.items()
            )
        }
        run_to_the_end(user)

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
        shutil.rmtree(fresh)
