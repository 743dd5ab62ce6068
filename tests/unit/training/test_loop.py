"""Training learns, repeats exactly, and survives being killed."""

import errno
import os
import random
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
import simplejpeg
import torch
import yaml
from safetensors.torch import load_file

from endostride.cli import main
from endostride.config.architectures import video_architecture
from endostride.config.reading import Reading
from endostride.data.decoding import decode_source
from endostride.data.images import Packer
from endostride.data.sampling import ClipSampler
from endostride.errors import StudyError
from endostride.formats.frames import FrameStore, write_frames
from endostride.objectives.videomae.recipe import VideoMAERecipe
from endostride.training import checkpoints
from endostride.training.devices import ProcessGroup, choose_device, precision_on
from endostride.training.loop import LoopOptions, train
from support.processes import running, saved_step
from support.studies import (
    DATA_RULES,
    planned,
    run_jobs,
    small,
    videomae_settings,
    wait_for,
    write_sheet_study,
)

CPU = ProcessGroup(torch.device("cpu"))


@pytest.fixture
def job_for(here):
    write_sheet_study(here)

    def plan(seconds=300, workers=0, **pretrain):
        compute = {"checkpoint_seconds": seconds, "workers": workers}
        made = planned(small(strides=[3], pretrain=pretrain, compute=compute))
        run_jobs(made, *DATA_RULES)
        return made.of("pretrain")[0]

    return plan


def recipe_of(job):
    stores = [FrameStore(path) for path in job.stores]
    sampler = ClipSampler(stores, frames=4, size=32, stride=3, seed=0)
    return VideoMAERecipe(job.card.architecture, videomae_settings(**job.settings), sampler)


def trained(job, folder, **options):
    recipe = recipe_of(job)
    history = train(recipe, folder, CPU, LoopOptions(**options)).history
    return recipe.model.state_dict(), history


def assert_identical(first, second):
    torch.testing.assert_close(first, second, rtol=0, atol=0)


def test_training_lowers_the_loss_on_real_frames_that_it_never_saw(reference, here):
    def recipe(*names):
        for name in names:
            source = reference / f"data/polypgen/videos/{name}.mp4"
            decoded = decode_source(
                source, None, Packer(64, 90), reading=Reading(colour_matrix="bt601")
            )
            write_frames(here / name, *decoded)
        sampler = ClipSampler(
            [FrameStore(here / name) for name in names], frames=4, size=64, stride=1, seed=0
        )
        settings = videomae_settings(steps=200, batch_size=8)
        return VideoMAERecipe(video_architecture("tiny", 4, 64), settings, sampler)

    learner, held_out = recipe("seq1", "seq3", "seq16", "seq17"), recipe("seq7", "seq21")
    batches = [
        {k: torch.from_numpy(v) for k, v in held_out.batches(s, range(8)).items()} for s in range(8)
    ]

    def loss():
        return np.mean([learner.model(**batch).item() for batch in batches])

    before = loss()
    train(learner, here / "run", CPU, LoopOptions())
    after = loss()
    learner.model.decoder.head.weight.data.zero_()
    learner.model.decoder.head.bias.data.zero_()
    # Beating the prediction "zero" shows more than an output that has merely shrunk.
    assert after + 0.002 < loss() < before


def test_loader_workers_change_nothing(job_for, here):
    job = job_for(steps=9)
    assert_identical(trained(job, here / "a"), trained(job, here / "b", workers=2))


def test_threads_need_no_shared_memory_and_hand_on_their_error(job_for, here, monkeypatch):
    job, decode, calls = job_for(steps=50), simplejpeg.decode_jpeg, iter(range(10**6))
    for name in ("_new_shared", "_share_fd_cpu_", "_share_filename_cpu_"):
        monkeypatch.setattr(torch.UntypedStorage, name, None)
    monkeypatch.setattr(os, "fork", None)
    monkeypatch.setattr(
        simplejpeg,
        "decode_jpeg",
        lambda jpeg, buffer: decode(jpeg, buffer=buffer) if next(calls) < 360 else 1 / 0,
    )
    before = set(threading.enumerate())
    with pytest.raises(ZeroDivisionError):
        trained(job, here / "run", workers=3)
    assert not [each for each in set(threading.enumerate()) - before if not each.daemon]


@pytest.mark.slow
def test_a_process_that_fails_ends_the_others_with_its_error(here):
    write_sheet_study(here)
    (here / "unlucky.py").write_text(
        "import os, endostride\n"
        "class Unlucky(endostride.Method):\n"
        "    calls = 0\n"
        "    def forward(self, clips):\n"
        "        self.calls += 1\n"
        "        assert self.calls < 3 or os.environ['RANK'] == '0', 'only the second fails'\n"
        "        return self.encoder(clips).square().mean()\n"
    )
    study = small(strides=[1]) | {"pretrain": {"objective": "unlucky:Unlucky", "steps": 10**6}}
    run_jobs(plan := planned(study), *DATA_RULES)
    with running(plan.of("pretrain")[0], "--gpus", "2") as process:
        assert "only the second fails" in process.communicate(timeout=120)[1]
    assert process.returncode


def test_a_gpu_that_torch_has_no_code_for_is_named_with_the_remedy(monkeypatch):
    def refuse(device):
        raise RuntimeError("CUDA error: no kernel image is available\nmore")

    answers = {
        "is_available": True,
        "device_count": 1,
        "get_device_name": "Tesla V100",
        "is_bf16_supported": False,
    }
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
    monkeypatch.setattr(torch.cuda, "set_device", refuse)
    with pytest.raises(StudyError, match=r"Tesla V100: CUDA error.*pip install .*cu126"):
        choose_device("auto", gpus=1)
    assert precision_on(torch.device("cuda"), "auto") == "fp16"


def test_check_gpu_tries_each_model_and_names_the_weights_that_it_lacks(here, capsys, monkeypatch):
    write_sheet_study(here)
    study = small(baselines=["untrained", "resnet18"], evaluate={"probes": ["linear", "finetune"]})
    study = small(
        study,
        compute={"embed_batch_size": 2},
        probes={"finetune": {"batch_size": 2}},
        pretrain={"precision": "bf16"},
    )
    (here / "study.yaml").write_text(yaml.safe_dump(study))
    assert main(["check", "--gpu"]) == 1
    output = capsys.readouterr().out.partition("On the CPU")[2]
    rows = {line.split()[0]: line.split() for line in output.splitlines() if "%" in line}
    assert list(rows) == ["pretrain", "embed", "finetune"]
    assert rows["pretrain"][2] == "2"
    assert 0 < float(rows["embed"][3].rstrip("%")) < 5
    assert "embed resnet18: its weights are not here" in output
    assert not (here / "results").exists()
    assert "made-up ones were compared" in output

    study = small(study, strides=[1], baselines=[], evaluate={"probes": ["linear"]})
    (here / "study.yaml").write_text(yaml.safe_dump(study))
    run_jobs(planned(study), *DATA_RULES)
    decoded, decode = set(), FrameStore.decode

    def noting_the_store(store, *arguments):
        decoded.add(store.path.parent.name)
        return decode(store, *arguments)

    monkeypatch.setattr(FrameStore, "decode", noting_the_store)
    assert main(["check", "--gpu"]) == 0
    assert "made-up" not in capsys.readouterr().out
    assert "frames" in decoded


@pytest.mark.slow
def test_a_run_killed_at_random_ends_with_identical_weights(job_for, here, capsys):
    job, rng = job_for(seconds=0.02, workers=1, steps=150), random.Random(0)
    for how in (signal.SIGKILL, signal.SIGTERM, signal.SIGKILL, signal.SIGINT):
        target = saved_step(job) + rng.randint(2, 25)
        with running(job) as process:
            wait_for(lambda target=target: saved_step(job) >= target)
            time.sleep(rng.uniform(0, 0.05))
            os.killpg(process.pid, how)
            assert process.wait() != 0
        assert not job.output.exists()
    with running(job) as process:
        assert f"Resuming from step {saved_step(job)} " in process.communicate()[1]
    weights, history = trained(job, here / "undisturbed")
    encoder = {name[8:]: value for name, value in weights.items() if name.startswith("encoder.")}
    assert_identical(load_file(job.output.with_suffix(".safetensors")), encoder)
    recorded = np.loadtxt(
        job.output.with_name("history.csv"), np.float32, delimiter=",", skiprows=1
    )
    np.testing.assert_array_equal(recorded[:, 2], history[:, 0])
    assert [path.name for path in job.output.parent.glob("checkpoints/*")] == [
        "step000000150.safetensors"
    ]
    assert job.output.with_name("sample.png").exists()


@pytest.mark.slow
def test_a_live_run_is_shown_keeps_others_out_and_saves_on_sigterm(job_for, capsys, here):
    job = job_for(steps=10**6)

    def status():
        assert main(["status"]) == 0
        return capsys.readouterr().out

    assert "waiting" in status()
    with running(job) as process:
        wait_for(job.output.with_name("progress.json").exists)
        assert all(word in status() for word in ("training", "/1000000, loss", "clips/s", "left"))
        with pytest.raises(StudyError, match=f"in use by process {process.pid}"):
            run_jobs(planned(small(strides=[3], pretrain={"steps": 10**6})), "pretrain")
        assert saved_step(job) == 0
        process.terminate()
        assert "Stopped by SIGTERM" in process.communicate()[1]
    assert saved_step(job) > 1
    assert f"logs/pretrain/{job.name}.log" in status().partition("failed")[2]


def test_a_full_disk_and_a_damaged_checkpoint_cost_one_interval_each(
    job_for, here, monkeypatch, caplog
):
    job, save, calls = job_for(steps=8), checkpoints.save_file, []

    def fill_up(tensors, path, metadata):
        calls.append(save(tensors, path, metadata))
        if len(calls) == 6:
            os.truncate(path, 1000)
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(StudyError, match="No space left"):
        patch.setattr(checkpoints, "save_file", fill_up)
        trained(job, here / "run", checkpoint_seconds=0)
    spare, newest = sorted((here / "run/checkpoints").iterdir())
    assert (spare.stem, newest.stem) == ("step000000004", "step000000005")
    os.truncate(newest, newest.stat().st_size // 2)
    caplog.set_level("INFO")
    assert_identical(trained(job, here / "run"), trained(job, here / "undisturbed"))
    assert "Resuming from step 4 " in caplog.text


def test_a_finished_run_whose_outputs_were_deleted_is_not_trained_again(job_for, monkeypatch):
    job_for()
    plan = planned(small(strides=[3]))
    run_jobs(plan, "pretrain")
    weights = plan.of("pretrain")[0].output.with_suffix(".safetensors")
    before = weights.read_bytes()
    weights.unlink()
    weights.with_suffix(".json").unlink()
    monkeypatch.setattr(ClipSampler, "clips", None)
    run_jobs(plan, "pretrain")
    assert weights.read_bytes() == before


@pytest.mark.slow
def test_two_processes_give_the_gradients_of_one(job_for, here):
    # Adam's first moment is then the last gradient, and the weights hardly move.
    job = job_for(steps=10**6, betas=[0, 0.95], learning_rate=1e-12, min_learning_rate=0)
    with running(job, "--gpus", "2") as process:
        wait_for(job.output.with_name("progress.json").exists)
        process.terminate()
        assert "Stopped by SIGTERM" in process.communicate()[1]
    (path,) = job.output.parent.glob("checkpoints/step*")
    saved, recipe = load_file(path), recipe_of(job)
    batch = recipe.batches(saved_step(job) - 1, range(4))
    loss = recipe.model(**{name: torch.from_numpy(array) for name, array in batch.items()})
    loss.backward()
    torch.testing.assert_close(saved["history"][-1, :1], loss)
    parameters = [p for group in recipe.optimiser().param_groups for p in group["params"]]
    for index, parameter in enumerate(parameters):
        torch.testing.assert_close(
            saved[f"optimiser/{index}/exp_avg"], parameter.grad, atol=1e-7, rtol=1e-4
        )


def test_a_loss_that_is_not_finite_stops_the_run_and_is_never_saved(job_for, here):
    with pytest.raises(StudyError, match=r"loss is (nan|inf) at step \d+\. Lower learning_rate"):
        trained(job_for(steps=20, learning_rate=1e30), here / "run")
    assert not list(here.glob("run/checkpoints/*"))


def test_a_job_without_the_gpu_it_asked_for_fails(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(StudyError, match=r"asked for 1 GPU.*finds 0"):
        choose_device("auto", gpus=1)
    assert choose_device("cpu", gpus=1).type == "cpu"


def test_jobs_on_a_workstation_take_a_gpu_each_and_wait_for_a_free_one(tmp_path):
    code = (
        "import logging, os, sys; from endostride.stages.launch import *;"
        "logging.basicConfig(level='INFO', stream=sys.stdout); claim_gpus(Allocation(gpus=1));"
        "print(os.environ['CUDA_VISIBLE_DEVICES'], flush=True); sys.stdin.read()"
    )
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "4,7", "TMPDIR": str(tmp_path)}

    def start():
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        return subprocess.Popen([sys.executable, "-c", code], env=environment, **pipes)

    with start() as first, start() as second:
        taken = [process.stdout.readline() for process in (first, second)]
        assert sorted(taken) == ["4\n", "7\n"]
        with start() as third:
            assert "Waiting" in third.stdout.readline()
            first.kill()
            assert third.stdout.readline() == taken[0]


def test_embedding_resumes_at_the_video_that_it_had_reached(job_for, here):
    job_for()
    plan = planned(small(strides=[3]))
    run_jobs(plan, "pretrain", "embed")
    lost, *kept = sorted(here.glob("results/embeddings/**/*.parquet"))
    content, stamps = lost.read_bytes(), [path.stat().st_mtime_ns for path in kept]
    lost.unlink()
    plan.of("embed")[0].output.unlink()
    run_jobs(plan, "embed")
    assert lost.read_bytes() == content
    assert [path.stat().st_mtime_ns for path in kept] == stamps
