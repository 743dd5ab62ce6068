"""Counts what passes through an encoder and a decoder: nothing more than once."""

import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import torch
import yaml
from hypothesis import given
from hypothesis import strategies as st

import endostride
from endostride.cli import main
from endostride.data import decoding
from endostride.data.pooling import PooledClips
from endostride.formats.embeddings import read_embeddings, write_embeddings
from endostride.formats.frames import FrameStore
from endostride.models.image_vit import ImageViT
from endostride.models.video_vit import VideoViT
from endostride.running.schedule import Schedule
from endostride.running.starting import begin
from endostride.stages import embed
from support.shapes import write_image, write_outlined_images, write_outlined_videos
from support.starts import write_image_start
from support.studies import (
    DATA_RULES,
    ENCODER_RULES,
    EVALUATION_RULES,
    NO_EXTRAS,
    edit,
    planned,
    run_jobs,
    small,
    spoil,
    write_sheet_study,
)
from support.videos import footage

EMBEDDING = (*DATA_RULES, *ENCODER_RULES)
VIDEOS = 6
LENGTH = 40
HOP = 8
OF_IMAGES = small(
    pretrain=False,
    baselines=["vit"],
    encoders={"vit": {"kind": "saved", "path": "vit"}},
    strides=[1, 2, 4],
    seeds=[0, 1],
    split={"folds": 3},
    evaluate={"tasks": ["polyp", "in_frame"], "probes": ["linear"], "hop": HOP},
    tasks={"in_frame": {"columns": ["polyp"], "level": "frame", "every": 5}},
)


@pytest.fixture
def seen(monkeypatch):
    """Counts each image or clip that one of our networks is given, by its pixels."""
    counts = Counter()

    def count(network, method):
        original = getattr(network, method)

        def counting(self, pixels, *rest, **more):
            counts.update(sample.numpy().tobytes() for sample in pixels.detach())
            return original(self, pixels, *rest, **more)

        monkeypatch.setattr(network, method, counting)

    for method in ("forward", "layers", "tokens", "features_and_tokens"):
        count(ImageViT, method)
    for method in ("forward", "layers"):
        count(VideoViT, method)
    return counts


@pytest.fixture
def videos(here):
    write_sheet_study(here, splits=["train"] * VIDEOS)
    edit(here / "videos.csv", "patient,split", "patient,note")
    write_image_start(here / "vit", 32)


def frames_of_clips(stride):
    """Counted without the product: clips of four frames, whose third is a multiple of the hop."""
    clips = [
        range(centre - 2 * stride, centre + 2 * stride, stride) for centre in range(0, 40, HOP)
    ]
    return {frame for clip in clips if clip[0] >= 0 and clip[-1] < LENGTH for frame in clip}


NEEDED = set(range(0, LENGTH, 5)).union(*map(frames_of_clips, (1, 2, 4)))


def stored_embeddings():
    files = Path("results/embeddings").glob("*/[!k]*/*.parquet")
    return {file: read_embeddings(file).vectors for file in files}


def assert_clips_are_embedded_as_a_whole(plan):
    """Compares every stored vector with what the encoder gives for that clip by itself."""
    for job in plan.of("embed"):
        encoder = endostride.load_encoder(job.encoder)
        for embeddings in job.sets:
            for path in job.stores.values():
                stored = read_embeddings(embeddings.folders["natural"] / f"{path.stem}.parquet")
                positions = stored.starts[:, None] + embeddings.stride * np.arange(job.frames)
                pixels = torch.from_numpy(FrameStore(path).decode(positions.ravel()))
                clips = pixels.permute(0, 3, 1, 2).unflatten(0, positions.shape)
                np.testing.assert_allclose(stored.vectors, encoder(clips).detach(), atol=2e-5)


@pytest.mark.parametrize("layers", ["last", "all"])
def test_an_image_encoder_sees_each_needed_frame_once(videos, seen, monkeypatch, layers):
    monkeypatch.setattr(embed, "_PASSES_IN_A_PIECE", 7)
    study = small(OF_IMAGES, evaluate={"layers": layers})
    plan = planned(study)
    probes = EVALUATION_RULES if layers == "last" else ()
    ran = run_jobs(plan, *EMBEDDING, *probes)
    assert plan.of("evaluate_controls") and len(plan.study.folds) == 3
    assert {"embed", *probes[:1]} <= {job.rule for job in ran}
    assert len(NEEDED) < LENGTH
    assert (len(seen), seen.total()) == (VIDEOS * len(NEEDED),) * 2

    before = seen.total()
    plan = planned(small(study, strides=[1, 2, 3, 4]))
    run_jobs(plan, *EMBEDDING)
    assert seen.total() - before == VIDEOS * len(frames_of_clips(3) - NEEDED) > 0
    assert max(seen.values()) == 1
    assert_clips_are_embedded_as_a_whole(plan)


def test_frames_that_were_stored_without_their_numbers_are_not_embedded_again(videos, seen):
    run_jobs(planned(small(OF_IMAGES, evaluate={"tasks": ["in_frame"]})), *EMBEDDING)
    for file in stored_embeddings():
        stored = read_embeddings(file)
        write_embeddings(file, "v", stored.starts, stored.starts / 25, stored.vectors)
        assert pq.read_schema(file).names == ["video", "start", "time", "embedding"]
    run_jobs(planned(OF_IMAGES), *EMBEDDING)
    assert (len(seen), seen.total()) == (VIDEOS * len(NEEDED),) * 2


def test_a_video_encoder_sees_each_distinct_clip_once(videos, seen):
    study = small(OF_IMAGES, baselines=["untrained"], seeds=[0], strides=[1, 2, "0.08s"])
    plan = planned(study)
    run_jobs(plan, *EMBEDDING)
    rows = sum(len(pd.read_parquet(file)) for file in Path("results/embeddings").rglob("*.parquet"))
    assert max(seen.values()) == 1
    assert seen.total() < 2 * rows / 3


def test_the_jobs_that_share_frames_take_turns(videos):
    clips, frames = planned(OF_IMAGES).of("embed")
    assert (clips.inputs["turn"], frames.inputs["turn"]) == ((), (clips.output,))


def test_kept_vectors_that_are_damaged_or_of_other_weights_are_not_used(videos, seen, here):
    study = small(OF_IMAGES, evaluate={"tasks": ["polyp"]})
    run_jobs(planned(small(study, strides=[1])), *EMBEDDING)
    spoil(next(here.glob("results/embeddings/*/kept-*/v0-*")))
    run_jobs(planned(small(study, strides=[1, 2])), *EMBEDDING)
    assert Counter(seen.values())[2] == len(frames_of_clips(1) & frames_of_clips(2))

    (origin,) = here.glob("results/embeddings/*/kept-*/_origin.json")
    edit(origin, '"made_from": "', '"made_from": "other')
    seen.clear()
    plan = planned(small(study, strides=[1, 2, 4]))
    run_jobs(plan, *EMBEDDING)
    assert seen.total() == VIDEOS * len(frames_of_clips(4))
    assert_clips_are_embedded_as_a_whole(plan)


def test_a_forced_job_takes_nothing_over(videos, seen):
    run_jobs(planned(small(OF_IMAGES, evaluate={"hop": 1}, clip={"frames": 1})), *EMBEDDING)
    plan = planned(OF_IMAGES)
    run_jobs(plan, *EMBEDDING)
    seen.clear()
    jobs = plan.of("embed")
    begin([plan], Schedule(plan.jobs, is_forced=lambda job: job in jobs), jobs)
    embed.run(jobs[0].file, embed.Allocation())
    assert seen.total() == VIDEOS * len(set().union(*map(frames_of_clips, (1, 2, 4))))


def test_clean_removes_the_kept_vectors_of_a_video_only_with_the_video(videos, here):
    run_jobs(planned(OF_IMAGES), *EMBEDDING)
    for sheet in ("videos.csv", "labels.csv"):
        lines = Path(sheet).read_text().splitlines()
        Path(sheet).write_text("\n".join(line for line in lines if not line.startswith("v5,")))
    shutil.rmtree("results/splits")
    Path("study.yaml").write_text(yaml.safe_dump(OF_IMAGES))
    assert main(["clean", "--yes"]) == 0
    kept = {file.name[:2] for file in here.glob("results/embeddings/*/kept-*/*")}
    assert kept == {"v0", "v1", "v2", "v3", "v4", "_o"}


def dice_by_fold():
    metrics = pd.read_csv("results/metrics.csv").query("metric == 'dice'")
    return metrics["value"].to_numpy()


def test_outlines_share_one_pass_with_other_folds_and_tasks_and_keep_their_scores(here, seen):
    write_image_start(here / "vit", 64)
    study = small(
        NO_EXTRAS,
        OF_IMAGES,
        NO_EXTRAS,
        strides=[1],
        evaluate={"tasks": ["outline", "where", "polyp"], "probe": {"c": [1]}, "hop": 1},
        tasks={"outline": {"kind": "segmentation"}, "where": {"kind": "localisation"}},
        compute={"embed_batch_size": 3},
    )
    study["datasets"]["mine"] = write_outlined_videos(Path("v"), frames=4)
    scoring = (*EMBEDDING, "finetune", "evaluate_linear", "aggregate")
    plan = planned(study)
    assert len(plan.of("finetune")) == 6
    run_jobs(plan, *scoring)
    assert list(seen.values()) == [1] * (6 * 4)
    assert_clips_are_embedded_as_a_whole(plan)
    shared = dice_by_fold()

    shutil.rmtree("results/evaluations")
    shutil.rmtree("results/embeddings")
    seen.clear()
    run_jobs(planned(small(study, compute={"grids_gb": 0})), *scoring)
    assert set(seen.values()) == {6}
    assert not list(here.glob("results/embeddings/**/*.safetensors"))
    np.testing.assert_allclose(dice_by_fold(), shared, atol=1e-3)
    assert shared.min() > 0.3


def write_folders_of_frames(suffix):
    for number in range(VIDEOS):
        for frame, image in enumerate(footage(number, size=160)):
            write_image(Path(f"frames{number}/{frame}{suffix}"), image)
        edit(Path("videos.csv"), f",{number}.mp4", f",frames{number}")


@pytest.mark.parametrize("source", ["video", "masked", ".png", ".jpg", "stills"])
def test_stores_of_two_sizes_come_from_one_decoding_and_are_as_if_made_alone(
    videos, here, monkeypatch, source
):
    write_image_start(here / "large", 64)
    study = small(NO_EXTRAS, baselines=["large"], strides=[1], evaluate={"tasks": ["polyp"]})
    study["encoders"] = {"large": {"kind": "saved", "path": "large"}}
    if source == "masked":
        sheet = pd.read_csv("videos.csv").assign(mask="0 0 9 9", exclude="0.2-0.4")
        sheet.to_csv("videos.csv", index=False)
    elif source == "stills":
        study["datasets"]["mine"] = write_outlined_images(Path("own"), 12)
        del study["datasets"]["mine"]["outlines"]
        study |= {"pretrain": {"objective": "msn"}, "evaluate": {"tasks": ["shown"]}}
    elif source != "video":
        write_folders_of_frames(source)
    decoded = Counter()
    original = decoding.decode_source

    def counting(path, *rest, **more):
        decoded[path] += 1
        return original(path, *rest, **more)

    monkeypatch.setattr(decoding, "decode_source", counting)
    jobs = run_jobs(planned(study), "extract_frames")
    assert {job.size for job in jobs} == {32, 64}
    assert list(decoded.values()) == [1] * (0 if source == "stills" else VIDEOS)

    together = {job.output: job.output.read_bytes() for job in jobs}
    for size in (32, 64):
        for job in jobs:
            if job.size == size:
                job.output.unlink()
        assert {job.size for job in run_jobs(planned(study), "extract_frames")} == {size}
    assert together == {job.output: job.output.read_bytes() for job in jobs}


@given(st.integers(0, 2**32), st.booleans())
def test_clips_are_the_mean_of_their_passes_however_those_come(seed, pools):
    rng = np.random.default_rng(seed)
    of_frames = rng.normal(size=(30, 3)).astype(np.float32)
    clip_sets = [rng.integers(0, 30, (rng.integers(1, 20), 2)) for _ in range(3)]
    # The stand-in for a video encoder tells the two frames of a clip apart.
    weights = np.array([0.5, 0.5] if pools else [1, 7])

    def network(inputs):
        return of_frames[inputs[:, 0]] if pools else weights @ of_frames[inputs]

    clips = PooledClips(clip_sets, pools)
    needed = clips.missing
    assert len(np.unique(needed, axis=0)) == len(needed)
    earlier = rng.integers(0, 30, (40, needed.shape[1]))
    clips.add(earlier, network(earlier))
    assert set(map(tuple, clips.missing)) == set(map(tuple, needed)) - set(map(tuple, earlier))
    for piece in np.array_split(rng.permutation(needed), 3):
        clips.add(piece, network(piece))
    for positions, found in zip(clip_sets, clips.embeddings(), strict=True):
        np.testing.assert_allclose(found, weights @ of_frames[positions], atol=1e-5)
