import json
import os
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from endostride.config.load import load_config
from endostride.datasets import figshare, open_dataset
from endostride.datasets.contents import Contents
from endostride.datasets.fingerprints import Fingerprints
from endostride.datasets.real_colon import official_split
from endostride.errors import StudyError
from endostride.formats.dataset import DatasetIndex
from endostride.formats.frames import FrameStore
from endostride.formats.labels import read_flags, read_ids
from endostride.formats.regions import StoredRegions
from endostride.jobs import paths
from support.real_colon import (
    BOX,
    FRAMES,
    VIDEOS,
    serving,
    write_archives,
    write_folders,
    write_sections,
)
from support.studies import DATA_RULES, edit, planned, run_jobs, small


@pytest.fixture
def folders(here):
    return write_folders(here / "folders")


@pytest.fixture
def archives(folders, here):
    return write_archives(folders, here / "archives")


@pytest.fixture
def server(archives, monkeypatch):
    monkeypatch.setattr(figshare, "FIRST_WAIT_SECONDS", 0)
    with serving(archives) as running:
        yield running


def config(root, **options):
    return small(datasets={"mine": {"kind": "real-colon", "root": str(root), **options}})


def indexed(root, **options):
    plan = planned(config(root, **options))
    run_jobs(plan, *DATA_RULES)
    return DatasetIndex.read(plan.study.indices[0])


def contents(index):
    return [
        (v.name, v.split, v.lesions, v.store.read_bytes(), v.labels.read_bytes())
        for v in index.videos
    ]


def test_frames_and_labels_are_those_on_disk(folders):
    index = indexed(folders)
    assert [video.split for video in index.videos] == ["train", "val", "train", "test"]
    assert index.videos[3].lesions["002-013_1"].histology == "NO POLYP"
    for video in index.videos:
        fps, _, boxed = VIDEOS[video.name]
        labels, store = read_flags(video.labels, ["polyp"])[:, 0], FrameStore(video.store)
        assert video.fps == pytest.approx(fps)
        assert labels.tolist() == [number in boxed for number in range(FRAMES)]
        assert [
            n
            for n, ids in enumerate(read_ids(video.labels, "polyp"))
            if ids == (f"{video.name}_1",)
        ] == boxed
        files = sorted(
            folders.glob(f"{video.name}_frames/*"), key=lambda path: float(path.stem[8:])
        )
        truth = np.stack([Image.open(file).resize((32, 32), Image.BOX) for file in files]).astype(
            int
        )
        errors = np.abs(store.decode(range(FRAMES))[:, None] - truth).mean(axis=(2, 3, 4))
        assert errors.argmin(axis=1).tolist() == list(range(FRAMES))


def test_folders_archives_and_downloads_give_identical_files(folders, archives, server, here):
    downloaded = indexed(
        here / "new", download=True, delete_archives=True, url=f"{server.url}/articles/1"
    )
    assert contents(indexed(folders)) == contents(indexed(archives)) == contents(downloaded)
    assert not list(here.glob("new/*_frames*"))


def test_an_archive_that_the_user_placed_there_is_not_deleted(archives, server, here):
    (here / "new").mkdir()
    own = shutil.copy(archives / "001-001_frames.tar.gz", here / "new")
    indexed(here / "new", download=True, delete_archives=True, url=f"{server.url}/articles/1")
    assert [str(path) for path in here.glob("new/*_frames*")] == [own]


def test_unpacking_or_deleting_an_archive_reruns_nothing(folders, archives):
    before = planned(config(archives))
    run_jobs(before, *DATA_RULES)
    shutil.copytree(folders / "001-001_frames", archives / "001-001_frames")
    for archive in archives.glob("*.tar.gz"):
        archive.unlink()
    assert [job.output for job in planned(config(archives)).jobs] == [
        job.output for job in before.jobs
    ]


def test_a_subset_without_lesion_info_works_and_says_so(folders):
    (folders / "lesion_info.csv").unlink()
    shutil.rmtree(folders / "002-003_frames")
    assert "3 of the 4 videos" in planned(config(folders)).study.warnings[0]
    assert [video.lesions for video in indexed(folders).videos] == [{}] * 3


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ("001-001_frames/001-001_7.jpg", "lacks 1 of its 24 frames, the first being 7"),
        ("001-001_annotations/001-001_7.xml", r"001-001_7\.xml is not a Pascal VOC"),
    ],
)
def test_a_missing_frame_or_broken_annotation_is_named(folders, file, message):
    path = folders / file
    path.unlink() if path.suffix == ".jpg" else path.write_text("<annotation><obj")
    with pytest.raises(StudyError, match=message):
        indexed(folders)


def test_a_missing_annotation_is_unknown_and_reported(folders):
    (folders / "001-001_annotations/001-001_7.xml").unlink()
    index = indexed(folders)
    assert np.isnan(read_flags(index.videos[0].labels, ["polyp"])[7])
    assert "1 frames have no polyp label" in index.warnings[-1]


@pytest.mark.parametrize("lost", [4, 9000])
def test_a_truncated_archive_is_named(archives, lost):
    archive = archives / "001-001_frames.tar.gz"
    archive.write_bytes(archive.read_bytes()[:-lost])
    with pytest.raises(StudyError, match=r"001-001_frames\.tar\.gz is truncated"):
        indexed(archives)


def test_the_split_has_the_authors_frame_counts(reference):
    info = pd.read_csv(reference / "data/real-colon/video_info.csv")
    frames = info.groupby(info["unique_video_name"].map(official_split))["num_frames"].sum()
    assert frames.to_dict() == {"train": 1_794_907, "val": 371_169, "test": 591_647}


@pytest.fixture
def fetch(server, here):
    (server.folder / "big").write_bytes(np.random.default_rng(0).bytes(9_000_000))
    download = figshare.Listing(f"{server.url}/articles/1", here / "listing.json").get("big")

    def with_faults(*faults):
        server.faults = list(faults)
        figshare.fetch(download, here / "big")
        assert (here / "big").read_bytes() == (server.folder / "big").read_bytes()

    return with_faults


def test_a_broken_download_resumes_where_it_was(fetch, server):
    fetch("cut", 503, "cut", 202)
    offsets = [start for _, start in server.requests]
    assert offsets == sorted(offsets)
    assert offsets[-1] > offsets[1] > 0


def test_a_server_without_ranges_and_a_garbled_copy_are_survived(fetch):
    fetch("garbled", "cut", "no ranges")


@pytest.mark.parametrize(
    ("fault", "requests", "message"),
    [
        (202, 20, "empty HTTP 202"),
        (403, 2, "HTTP 403"),
        ("nothing", 20, "truncated at 0"),
        ("garbled", 4, "has MD5"),
    ],
)
def test_a_failing_download_is_a_named_error(fetch, server, here, fault, requests, message):
    with pytest.raises(StudyError, match=f"^big could not be downloaded.*{message}.*by hand"):
        fetch(*[fault] * 20)
    assert len(server.requests) == requests
    assert not (here / "big").exists()


@pytest.mark.parametrize("status", [202, 403])
def test_the_apis_own_address_serves_when_the_usual_one_does_not(fetch, server, status):
    server.closed["files"] = status
    fetch()


def test_waits_are_long_and_as_the_server_asks(fetch, monkeypatch):
    waits = []
    monkeypatch.setattr(figshare, "FIRST_WAIT_SECONDS", 1)
    monkeypatch.setattr(figshare.time, "sleep", waits.append)
    fetch(429, *[503] * 18)
    assert waits[:3] == [170, 2, 4]
    assert sum(waits) > 3000


def test_more_than_ten_files_are_listed_and_a_short_list_is_not_kept(server, here):
    for number in range(5):
        (server.folder / f"z{number}.txt").write_text("")
    study = config(here / "new", download=True, url=f"{server.url}/articles/1")
    server.most_listed = 3
    with pytest.raises(StudyError, match="does not list it now") as refusal:
        planned(study)
    assert "download: true" not in str(refusal.value)
    server.most_listed = 1000
    assert len(planned(study).of("extract_frames")) == len(VIDEOS)


@pytest.mark.parametrize("archive_kept", [False, True])
def test_a_label_that_is_corrected_after_unpacking_counts(folders, archives, archive_kept):
    assert indexed(archives).videos[0].positive_frames == 6
    labels = shutil.copytree(folders / "001-001_annotations", archives / "001-001_annotations")
    if not archive_kept:
        (archives / "001-001_annotations.tar.gz").unlink()
    (labels / "001-001_4.xml").write_text("<annotation/>")
    assert indexed(archives).videos[0].positive_frames == 5


def label_files(root):
    return [video.labels for video in planned(config(root)).data[0].videos]


def edit_unsampled(file, old, new):
    """Edits a file that no sample reads, and keeps its size and all dates as they were."""
    before = file.stat()
    edit(file, old, new)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert file.stat().st_size == before.st_size


def test_an_annotation_that_is_edited_in_place_is_noticed(folders):
    file = folders / "001-001_annotations/001-001_4.xml"
    before = [video.labels for video in indexed(folders).videos]
    file.touch()
    assert label_files(folders) == before

    edit_unsampled(file, "001-001_1", "001-001_2")
    edited = [video.labels for video in indexed(folders).videos]
    assert read_ids(edited[0], "polyp")[4] == ("001-001_2",)
    assert edited[1:] == before[1:]

    moved = file.parent.rename(folders.parent / "moved")
    assert label_files(folders) == edited
    moved.rename(file.parent)
    edit_unsampled(file, "001-001_2", "001-001_1")
    assert label_files(folders) == before


@pytest.mark.parametrize("edited_since", [False, True])
def test_annotations_without_a_checksum_go_by_their_dates(folders, edited_since):
    plan = planned(config(folders))
    run_jobs(plan, *DATA_RULES)
    before = label_files(folders)
    record = json.loads(paths.SOURCES.read_text())
    plain = {path: known for path, known in record["fingerprints"].items() if "*" not in path}
    paths.SOURCES.write_text(json.dumps({"format": record["format"], "fingerprints": plain}))
    if edited_since:
        later = paths.SOURCES.stat().st_mtime + 1
        os.utime(folders / "001-001_annotations/001-001_4.xml", (later, later))
    after = [video.labels for video in indexed(folders).videos]
    assert (after[0] != before[0]) == edited_since
    assert after[1:] == before[1:] and label_files(folders) == after


def opened(root):
    dataset = open_dataset(load_config(config(root)).datasets["mine"])
    return dataset, dataset.videos(Fingerprints(paths.SOURCES))


def test_annotations_are_looked_through_once_and_only_for_a_label_of_theirs(folders, monkeypatch):
    write_sections(folders / "sections.zip")
    looks, at = [], Contents.at

    def counted(path, names=(), suffix=""):
        looks.append(suffix)
        return at(path, names, suffix)

    monkeypatch.setattr(Contents, "at", counted)
    dataset, (video, *_) = opened(folders)
    known = Fingerprints(paths.SOURCES)
    dataset.for_labels(video, ["section"], known)
    assert ".xml" not in looks
    for column in ("polyp", "size_mm"):
        assert dataset.for_labels(video, [column], known) == video
    assert looks.count(".xml") == 1


@pytest.mark.parametrize("form", ["folders", "archives"])
def test_each_annotated_frame_has_its_boxes_or_is_known_to_have_none(folders, here, form):
    (folders / "001-001_annotations/001-001_7.xml").unlink()
    dataset, videos = opened(folders if form == "folders" else write_archives(folders, here / form))
    assert dataset.marked_labels("boxes") == ["polyp"] and not dataset.marked_labels("outlines")
    for video in videos:
        _, size, boxed = VIDEOS[video.name]
        frames = list(dataset.markings(video, range(FRAMES), ["polyp"], "boxes"))
        assert {(frame.width, frame.height) for frame in frames} == {size}
        assert {frame.position: list(frame.labels["polyp"].boxes) for frame in frames} == {
            number: [(-3.5, 7, 40.25, 2000)] * (number in boxed)
            for number in range(FRAMES)
            if (video.name, number) != ("001-001", 7)
        }


@pytest.mark.parametrize("width", ["", "0", "wide", "99999999"])
def test_an_annotation_without_its_frames_size_is_named(folders, width):
    edit(folders / "001-001_annotations/001-001_7.xml", ">135<", f">{width}<")
    dataset, (video, *_) = opened(folders)
    with pytest.raises(StudyError, match=r"001-001_7\.xml lacks its frame's <width>"):
        list(dataset.markings(video, range(FRAMES), ["polyp"], "boxes"))


def test_a_frame_has_a_size_only_if_its_polyps_agree_on_one(folders):
    with (folders / "lesion_info.csv").open("a") as table:
        table.write("001-001_2,001-001,3,,,\n001-001_3,001-001,4.5,,,\n001-001_4,001-001,,,,\n")
    for frame, lesion in {5: 2, 6: 3, 9: 4, 10: 9, 20: 3}.items():
        further = BOX.format("001-001").replace("_1<", f"_{lesion}<")
        file = folders / f"001-001_annotations/001-001_{frame}.xml"
        edit(file, "</annotation>", f"{further}</annotation>")
    dataset, (video, *_) = opened(folders)
    values, ids = dataset.numbers(video, range(FRAMES), "size_mm")
    assert {n: (values[n], ids[n]) for n in np.flatnonzero(~np.isnan(values))} == {
        4: (3, ("001-001_1",)),
        5: (3, ("001-001_1", "001-001_2")),
        11: (3, ("001-001_1",)),
        20: (4.5, ("001-001_3",)),
    }
    assert "size_mm" in dataset.label_columns("clip")
    assert set(dataset.label_cells("size_mm", "clip")) == {"3", "4.5", "12"}
    assert dataset.cells_of(video, "size_mm", "clip") == {"3", "4.5"}


@pytest.mark.parametrize("has_table", [False, True])
def test_sizes_are_never_taken_for_another_label(folders, has_table):
    if not has_table:
        (folders / "lesion_info.csv").unlink()
    study = config(folders)
    study["evaluate"] = {**study.get("evaluate", {}), "tasks": ["size_mm"]}
    study["tasks"] = {"size_mm": {"kind": "multiclass" if has_table else "binary"}}
    with pytest.raises(StudyError, match="kind: regression" if has_table else "csv is missing"):
        planned(study)


def test_a_study_stores_the_places_and_sizes_of_polyps_and_follows_a_corrected_size(folders):
    tasks = {
        "where": {"kind": "localisation", "columns": ["polyp"]},
        "size_mm": {"kind": "regression"},
    }
    study = small(config(folders), evaluate={"tasks": list(tasks)}, tasks=tasks)

    def first_videos_labels(task):
        plan = planned(study)
        run_jobs(plan, *DATA_RULES)
        return DatasetIndex.read(plan.study.tasks[task].index).videos[0].labels

    regions = StoredRegions(first_videos_labels("where"))
    assert (regions.at(3).boxes, regions.at(4).boxes) == ([[]], [[[0, 7, 40, 108]]])
    assert read_flags(first_videos_labels("size_mm"), ["size_mm"])[4] == 3
    edit(folders / "lesion_info.csv", "001-001,3,", "001-001,5,")
    assert read_flags(first_videos_labels("size_mm"), ["size_mm"])[4] == 5
