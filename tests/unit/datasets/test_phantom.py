import numpy as np

from endostride.config.load import load_config
from endostride.datasets import phantom_render
from endostride.datasets.phantom import PHASES, Phantom
from endostride.datasets.phantom_render import render
from endostride.formats.dataset import DatasetIndex
from endostride.formats.labels import read_classes
from support.studies import DATA_RULES, planned, run_jobs


def test_labels_and_boxes_are_where_a_polyp_changes_the_pixels():
    phantom = Phantom(load_config({"datasets": {"phantom": {"seconds": 4}}}).datasets["phantom"])
    scene, video = phantom.scene(0), phantom.videos(None)[0]
    changed = (np.array(list(render(scene))) != list(render(scene._replace(polyps=())))).any(axis=3)
    assert (
        changed.any(axis=(1, 2)).tolist() == phantom.flag(video, changed, "polyp").values.tolist()
    )
    for box in phantom.boxes(video, "polyp_type"):
        y, x = np.nonzero(changed[box.frame])
        assert box.x1 < x.mean() < box.x2
        assert box.y1 < y.mean() < box.y2


def test_an_outline_is_where_its_polyp_covers_more_than_half_of_a_pixel(monkeypatch):
    phantom = Phantom(load_config({"datasets": {"phantom": {"seconds": 4}}}).datasets["phantom"])
    video = phantom.videos(None)[0]
    scene = phantom.scene(0)
    motion = phantom_render.Motion(scene)
    frames = list(phantom.markings(video, range(scene.frames), ["polyp"], "outlines"))
    sizes = phantom.numbers(video, frames, "size_mm")
    # A black polyp on white leaves the share that it does not cover, times its shadow of 0.6.
    monkeypatch.setattr(phantom_render, "_HYPERPLASTIC_COLOUR", (0, 0, 0))
    is_lit = np.any(list(render(scene)), axis=(0, 3))
    outlined = [frame.position for frame in frames if frame.labels["polyp"].outline is not None]
    assert outlined == [frame for polyp in scene.polyps for frame in polyp.frames] != []
    assert np.flatnonzero(~np.isnan(sizes.values)).tolist() == outlined
    for number, polyp in enumerate(scene.polyps):
        for frame in polyp.frames:
            image = np.full((96, 96, 3), 100.0)
            phantom_render._draw_polyp(image, *motion.polyp_circle(number, frame), adenoma=False)
            assert (frames[frame].labels["polyp"].outline == (image[..., 0] < 30) & is_lit).all()
            assert (sizes.values[frame], sizes.ids[frame]) == (polyp.size_mm, (str(number + 1),))
            assert str(polyp.size_mm) in phantom.label_cells("size_mm", "clip")


def test_it_is_stored_with_its_phases_crops_and_patients_without_a_polyp(here):
    plan = planned({"datasets": {"phantom": {"patients": 6, "seconds": 3}}}, "msn")
    run_jobs(plan, *DATA_RULES)
    frames, crops = map(DatasetIndex.read, plan.study.indices)
    assert frames.synthetic
    assert [bool(video.lesions) for video in frames.videos] == [1, 1, 0, 1, 1, 0]
    assert tuple(dict.fromkeys(read_classes(frames.videos[0].labels))) == PHASES
    assert [v.name for v in crops.videos] == [v.name for v in frames.videos if v.lesions]
    for video in crops.videos:
        histologies = {lesion.histology for lesion in video.lesions.values()}
        assert set(read_classes(video.labels)) == histologies
