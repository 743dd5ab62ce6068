"""The package as a user installs it, far from any checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from contextlib import chdir

import numpy as np
import pandas as pd
import pytest
import yaml

import endostride
from endostride.cli import main
from endostride.config.load import merged
from endostride.config.yaml_files import read_yaml
from support.studies import (
    DATA_RULES,
    ENCODER_RULES,
    EVALUATION_RULES,
    NO_EXTRAS,
    ROOT,
    edit,
    examples,
    jobs_in,
    planned,
    run_jobs,
    small,
    write_sheet_study,
)

pytestmark = pytest.mark.slow
QUICK = merged(NO_EXTRAS, {"seeds": [0], "strides": [3], "baselines": [], "pretrain": {"steps": 2}})


def run(*command, cwd=None):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a repository of its own, so that uncommitted work is tested too."""
    copy = tmp_path_factory.mktemp("source")
    for name in run(
        "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT
    ).split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    run("git", "init", cwd=copy)
    run("git", "add", ".", cwd=copy)
    run(
        "git",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@localhost",
        "commit",
        "-m",
        "Test",
        cwd=copy,
    )
    return copy


def install(folder, requirement):
    """A new environment that borrows this one's dependencies, to spare gigabytes."""
    venv.create(folder, symlinks=True)
    python = folder / "bin/python"
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", requirement)
    (next(folder.glob("lib/*/site-packages")) / "borrowed.pth").write_text(
        sysconfig.get_path("purelib")
    )
    assert str(folder) in run(
        python, "-c", "import endostride; print(endostride.snakefile())", cwd=folder
    )
    return folder / "bin"


@pytest.fixture(scope="module")
def from_wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", folder, repository)
    return install(folder / "env", next(folder.glob("*.whl")))


def test_the_wheel_goes_from_a_folder_of_videos_to_a_report(from_wheel, tmp_path):
    (videos := tmp_path / "our vidéos").mkdir()
    write_sheet_study(videos)
    study = tmp_path / "my study"
    run(from_wheel / "endostride", "init", study, "--videos", videos)
    (study / "study.yaml").write_text(
        yaml.safe_dump(merged(read_yaml(study / "study.yaml"), QUICK))
    )
    assert "Brightness" in run(from_wheel / "endostride", "run", cwd=study)
    assert (study / "results/report.html").exists()
    assert "is complete" in run(from_wheel / "endostride", "status", cwd=study)
    on_slurm = run(
        from_wheel / "endostride",
        "run",
        "-n",
        "--profile",
        "slurm",
        "--config",
        "seeds=[5]",
        "device=cuda",  # The tiny model would ask for no GPU by itself.
        cwd=study,
    )
    assert str(study / "profiles/slurm") in on_slurm
    assert "gpu=1" in on_slurm
    assert re.search(r"pretrain +6", run(from_wheel / "endostride", "run", "-n", cwd=videos))


DECIDE = """
import json, numpy, torch, endostride
model = endostride.load_model("model")
probabilities = model(torch.from_numpy(numpy.load("clips.npy")))[:, 1]
with open("answers.json", "w") as file:
    json.dump([probabilities.tolist(), (probabilities >= model.threshold).tolist()], file)
"""


def test_an_exported_model_makes_its_studys_decisions_on_polypgen(from_wheel, reference, tmp_path):
    data = reference / "data/polypgen"
    sheet = {"videos": str(data / "videos.csv"), "labels": str(data / "labels.csv")}
    evaluate = {"hop": 1, "tasks": ["polyp"], "probes": ["linear"]}
    evaluate["operating_point"] = {"specificity": 0.5}
    (study := tmp_path / "study").mkdir()
    with chdir(study):
        plan = planned(small(QUICK, datasets={"mine": sheet}, evaluate=evaluate))
        run_jobs(plan, *DATA_RULES, *ENCODER_RULES, *EVALUATION_RULES, "aggregate")
        assert main(["export", "--task", "polyp", "--out", str(tmp_path / "model")]) == 0
    stored = endostride.open_study(study).predictions().query("split == 'test'")
    clips = []
    for video, rows in stored.groupby("video", sort=False):
        frames = endostride.open_frames(next(study.glob(f"results/frames/{video}-*")))
        clips += [list(frames[row.start : row.end + 1 : 3]) for row in rows.itertuples()]
    np.save(tmp_path / "clips.npy", np.array(clips).transpose(0, 1, 4, 2, 3))
    shutil.rmtree(study)

    run(from_wheel / "python", "-c", DECIDE, cwd=tmp_path)
    probabilities, answers = json.loads((tmp_path / "answers.json").read_text())
    assert len(answers) == 165
    assert 0 < sum(answers) < len(answers)
    assert answers == (stored["predicted"] == 1).tolist()
    np.testing.assert_allclose(probabilities, stored["probability"], atol=1e-3)


def test_a_git_install_runs_the_plug_ins_of_the_docs(repository, tmp_path):
    programs, study = install(tmp_path / "env", f"git+file://{repository}"), tmp_path / "a study"
    (study / "recordings").mkdir(parents=True)
    write_sheet_study(study / "recordings")
    for video in study.glob("recordings/*.mp4"):
        video.rename(video.with_name(f"p{video.stem}_first.mp4"))
        video.with_name(f"p{video.stem}_first.json").write_text('{"polyps": [[0.6, 1.0]]}')
    files = examples("extending.md")
    (study / "my_module.py").write_text(files["my_module.py"])
    (study / "study.yaml").write_text(
        yaml.safe_dump(small(QUICK, yaml.safe_load(files["study.yaml"])))
    )
    run(programs / "endostride", "run", "results/table1.tex", cwd=study)
    scores = pd.read_csv(study / "results/metrics.csv").query(
        "encoder == 'thumbnails' and task == 'polyp'"
    )
    assert scores.query("protocol == 'linear' and metric == 'auroc'")["value"].item() > 0.9


def test_the_workflow_is_a_module_and_reruns_nothing(from_wheel, tmp_path):
    write_sheet_study(tmp_path)
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(small(QUICK)))
    (tmp_path / "Snakefile").write_text(examples("extending.md")["Snakefile"])
    command = [from_wheel / "python", "-m", "snakemake", "--cores", "2"]
    run(*command, cwd=tmp_path)
    assert (tmp_path / "paper/table1.tex").read_text().startswith(r"\begin{table}")
    assert "Nothing to be done" in run(*command, cwd=tmp_path)
    edit(tmp_path / "Snakefile", "cp {input}", "cp -f {input}")
    assert jobs_in(run(*command, "-n", cwd=tmp_path)) == {"paper": 1}
