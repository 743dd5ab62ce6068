"""A baseline reads frames of its own size, and one that came from a seed counts as one seed."""

import json

import pytest
import yaml

from endostride.cli import main
from endostride.config.architectures import image_architecture, video_architecture
from endostride.errors import StudyError
from endostride.formats.dataset import DatasetIndex
from endostride.formats.encoder import CARD, EncoderCard
from endostride.formats.frames import FrameStore
from endostride.study.record import StudyRecord
from support.real_colon import VIDEOS, serving, write_archives, write_folders
from support.studies import (
    DATA_RULES,
    NO_EXTRAS,
    SHORT_MSN,
    due,
    planned,
    rules,
    run_jobs,
    small,
    write_sheet_study,
)

ONE_PROBE = {"evaluate": {"tasks": ["polyp"], "probes": ["linear"]}}
WITH_LARGE = small(
    NO_EXTRAS,
    ONE_PROBE,
    strides=[1],
    baselines=["large"],
    encoders={"large": {"kind": "saved", "path": "large"}},
)


def save_image_encoder(folder, size=64, seed=0):
    shape = image_architecture("tiny", size)
    card = EncoderCard(kind="untrained", image_architecture=shape, image_size=size, seed=seed)
    card.write(folder / CARD)


def entries_of(plan, label):
    return [entry for entry in plan.study.entries if entry.cell.row.encoder == label]


def sizes_read_by(plan, label):
    """The sides of the frames in the stores that the row's entries name."""
    indices = map(DatasetIndex.read, {entry.task.index for entry in entries_of(plan, label)})
    stores = [FrameStore(video.store) for index in indices for video in index.videos]
    return {store.decode([0]).shape[1] for store in stores}


def test_a_baseline_gets_its_own_frames_and_nothing_is_trained_again(here, capsys):
    write_sheet_study(here)
    save_image_encoder(here / "large")
    scoring = (*DATA_RULES, "pretrain", "embed", "evaluate_linear")
    # These are the jobs and names of a study that enlarged its frames unasked.
    enlarged = planned(small(WITH_LARGE, frames={"size": 32}))
    run_jobs(enlarged, *scoring)
    assert sizes_read_by(enlarged, "large") == {32}
    assert "To avoid that, set frames.size: 64" in "".join(enlarged.study.caveats)

    (here / "study.yaml").write_text(yaml.safe_dump(WITH_LARGE))
    main(["check"])
    told = capsys.readouterr().out
    assert "5 videos, about 200 frames" in told
    assert "are extracted again at 64 for it" in told

    plan = planned(WITH_LARGE)
    ran = run_jobs(plan, *scoring)
    assert rules(ran) == {"extract_frames", "index_dataset", "embed", "evaluate_linear"}
    assert {job.encoder.name for job in ran if hasattr(job, "encoder")} == {"large"}
    assert (sizes_read_by(plan, "large"), sizes_read_by(plan, "videomae")) == ({64}, {32})
    assert not plan.study.caveats

    (here / "0.mp4").unlink()
    again = planned(WITH_LARGE)
    assert again.study.name == plan.study.name
    assert not again.names.notices


def test_without_the_videos_a_baseline_reads_enlarged_frames(here):
    write_sheet_study(here)
    save_image_encoder(here / "large")
    run_jobs(planned(small(WITH_LARGE, baselines=[])), *DATA_RULES)
    (here / "0.mp4").unlink()
    plan = planned(WITH_LARGE)
    assert rules(due(plan)).isdisjoint(DATA_RULES)
    assert "put the videos back" in "".join(plan.study.caveats)


def test_endossls_baselines_get_their_own_frames_and_boxes(here):
    save_image_encoder(here / "large")
    rows = {"supervised": ["untrained", "large"], "frozen": ["large"]}
    plan = planned({"msn": SHORT_MSN | rows, "encoders": WITH_LARGE["encoders"]}, "msn")
    size_of = {data.index.output: data.size for data in plan.data}
    read = {(e.cell.row.encoder, e.cell.task, size_of[e.task.index]) for e in plan.study.entries}
    assert read == {
        (encoder, task, size)
        for encoder, size in (("untrained", 32), ("MSN", 32), ("large", 64))
        for task in ("phases", "polyps")
    }
    for job in plan.of("embed") + plan.of("finetune"):
        data = next(
            data
            for data in plan.data
            if data.index.output in job.all_inputs or data.videos[0].store in job.all_inputs
        )
        assert data.size == (64 if job.encoder.name == "large" else 32)


def test_two_sizes_share_one_download_of_an_archive_that_is_deleted(here):
    archives = write_archives(write_folders(here / "folders"), here / "archives")
    save_image_encoder(here / "large")
    save_image_encoder(here / "larger", size=96)
    with serving(archives) as server:
        source = {"kind": "real-colon", "root": "colon", "url": f"{server.url}/articles/1"}
        source |= {"download": True, "delete_archives": True, "archives_on_disk": 1}
        config = small(WITH_LARGE, datasets={"mine": source})
        plan = planned(config)
        downloads = [job for job in plan.of("download") if "turn" in job.inputs]
        assert [len(job.inputs["turn"]) for job in downloads] == [2] * (len(VIDEOS) - 1)
        run_jobs(plan, *DATA_RULES)
        fetched = [name for name, _ in server.requests if name.endswith("_frames.tar.gz")]
        assert len(fetched) == len(set(fetched)) == len(VIDEOS)
        assert not list(here.glob("colon/*_frames.tar.gz"))
        assert sizes_read_by(plan, "large") == {64}

        later = planned(small(config, encoders={"large": {"path": "larger"}}))
        assert rules(due(later)).isdisjoint(DATA_RULES)
        assert "large takes 96 pixels" in "".join(later.study.caveats)


@pytest.mark.parametrize("kind", ["saved", "videomae", "huggingface"])
def test_three_seeds_of_a_probe_are_not_three_seeds_of_the_encoder(here, kind):
    write_sheet_study(here)
    shape = video_architecture("tiny", 4, 32, 2)
    card = EncoderCard(kind="untrained", architecture=shape, seed=7)
    card.write(here / "ours" / (CARD if kind == "saved" else "endostride.json"))
    options = {"saved": {"path": "ours"}, "videomae": {"stride": 1}}.get(kind, {"name": "ours"})
    config = small(
        NO_EXTRAS,
        seeds=[0, 1, 2],
        baselines=["ours", "colour"],
        encoders={"ours": {"kind": kind, **options}},
        evaluate={"tasks": ["polyp"], "probes": ["linear", "temporal"]},
    )
    plan = planned(config)
    ours = entries_of(plan, "ours")
    assert {entry.seed for entry in ours} == {None, 0, 1, 2}
    assert all(entry.seeded and entry.encoder_has_one_seed for entry in ours)
    others = [*entries_of(plan, "colour"), *entries_of(plan, "videomae")]
    assert not any(entry.encoder_has_one_seed for entry in others)
    assert {job.size for job in plan.of("extract_frames")} == {32}


def test_a_saved_folder_of_seeds_gives_each_seed_its_own_encoder(here):
    write_sheet_study(here)
    for seed in range(3):
        save_image_encoder(here / f"large/seed{seed}", size=32, seed=seed)
    entries = entries_of(planned(small(WITH_LARGE, seeds=[0, 1, 2])), "large")
    assert [(e.seed, e.encoder.name) for e in entries] == [(n, f"seed{n}") for n in range(3)]
    assert len({entry.scores for entry in entries}) == 3
    assert not any(entry.encoder_has_one_seed for entry in entries)
    with pytest.raises(StudyError, match="holds seed0, seed1, seed2, and the study also has"):
        planned(small(WITH_LARGE, seeds=[0, 5]))


@pytest.mark.parametrize(
    ("options", "as_start", "is_known"),
    [
        ({"kind": "checkpoint", "path": "model.pth"}, False, False),
        ({"kind": "checkpoint", "path": "model.pth"}, True, True),
        ({"kind": "checkpoint", "path": "model.pth", "frames": 16}, False, True),
        ({"kind": "huggingface", "name": "folder"}, False, True),
    ],
)
def test_only_what_is_known_to_take_video_is_embedded_at_each_stride(
    here, options, as_start, is_known
):
    write_sheet_study(here)
    (here / "model.pth").write_bytes(b"not read before the run")
    (here / "folder").mkdir()
    (here / "folder/config.json").write_text(json.dumps({"model_type": "vivit", "num_frames": 8}))
    config = small(
        NO_EXTRAS,
        ONE_PROBE,
        tasks={"polyp": {"level": "frame"}},
        baselines=["theirs"],
        encoders={"theirs": options},
        pretrain={"start": "theirs" if as_start else None},
    )
    plan = planned(config)
    strides = [entry.sampling.trailing_stride for entry in entries_of(plan, "theirs")]
    assert strides == ([None, 3] if is_known else [None, None])
    stored = StudyRecord.read(plan.study.file).config.encoders["theirs"]
    assert getattr(stored, "says_video", None) == getattr(
        plan.study.config.encoders["theirs"], "says_video", None
    )
