"""Damage inside a stored file is an error, or harmless; never other numbers."""

import numpy as np
import pytest
import torch

from endostride.errors import DamagedFile, StudyError
from endostride.formats.embeddings import read_embeddings, write_embeddings
from endostride.formats.frames import FrameStore
from endostride.formats.labels import Flag, read_classes, read_flags, read_ids, write_labels
from endostride.training.checkpoints import newest_undamaged, save_tensors
from endostride.training.loading import batches_on
from support.studies import spoil
from support.videos import footage, store_of

STARTS = np.arange(50)


def embeddings(path):
    vectors = np.random.default_rng(0).normal(size=(50, 8))
    write_embeddings(path, "v", STARTS, STARTS / 25, vectors)
    return lambda: read_embeddings(path).at(STARTS).tolist()


def labels(path):
    flag = Flag(STARTS % 3 // 2.0, [("a",) * (n % 2) for n in STARTS])
    write_labels(path, 50, {"polyp": flag}, ["x", None] * 25)
    return lambda: (
        read_flags(path, ["polyp"]).tolist(),
        read_ids(path, "polyp"),
        read_classes(path),
    )


def frames(path):
    store_of(path, footage(0, 6, 32))

    def read():
        store = FrameStore(path)
        columns = (store.decode(range(len(store))), store.times, store.numbers, store.brightness)
        return [column.tolist() for column in columns], store.info

    return read


@pytest.mark.parametrize("length", [1, 16, 512])
@pytest.mark.parametrize("write", [embeddings, labels, frames])
def test_damage_anywhere_is_noticed_or_changes_nothing(tmp_path, write, length):
    read = write(path := tmp_path / "file")
    expected, whole, noticed = read(), path.read_bytes(), 0
    for place in np.random.default_rng(length).random(300):
        path.unlink()  # A map of the old file may still be open.
        path.write_bytes(whole)
        spoil(path, place, length)
        try:
            assert read() == expected, place
        except DamagedFile:
            noticed += 1
    assert noticed > 50


def test_a_damaged_checkpoint_is_passed_over(tmp_path):
    for step in (1, 2):
        tensors = {"weights": torch.rand(9999), "step": torch.tensor(step)}
        save_tensors(tmp_path / f"step{step}.safetensors", tensors, "checkpoint")
    assert newest_undamaged(tmp_path)[1]["step"] == 2
    spoil(tmp_path / "step2.safetensors")
    assert newest_undamaged(tmp_path)[1]["step"] == 1


def test_a_file_that_is_merely_out_of_reach_is_not_called_damaged(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    for read in (FrameStore, read_classes):
        for name, message in (("loop", "Check its permissions"), ("none", "is missing")):
            with pytest.raises(StudyError, match=message) as error:
                read(tmp_path / name)
            assert not isinstance(error.value, DamagedFile)


def test_damage_that_a_loader_thread_finds_keeps_its_path(tmp_path):
    store = store_of(tmp_path / "v.arrow", footage(0))
    spoil(store.path)
    loader = batches_on(
        torch.device("cpu"), lambda *_: {"x": store.decode(range(40))}, range(1), range(1), 1
    )
    with pytest.raises(DamagedFile) as error:
        next(loader)
    assert error.value.path == store.path
