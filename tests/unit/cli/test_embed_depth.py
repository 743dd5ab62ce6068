"""endostride embed reads deep images as the encoder's study did."""

from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from endostride.cli import main
from support.studies import DATA_RULES, NO_EXTRAS, folders, planned, run_jobs, small
from support.videos import footage


def write_deep_frames(folder, seed, brightest):
    Path(folder).mkdir()
    for number, frame in enumerate(footage(seed, 6)):
        cv2.imwrite(f"{folder}/{number}.png", (frame / 255 * brightest).astype(np.uint16))


def test_a_dim_folder_gets_the_depth_of_the_encoders_study(here):
    rows = ["video,path,patient,split"]
    for number, split in enumerate(("train", "val", "test")):
        write_deep_frames(f"v{number}", number, 4095)
        rows.append(f"v{number},v{number},p{number},{split}")
    Path("videos.csv").write_text("\n".join(rows))
    config = small(NO_EXTRAS, strides=[1], pretrain={"steps": 1})
    del config["datasets"]["mine"]["labels"]
    plan = planned(config)
    run_jobs(plan, *DATA_RULES, "pretrain")
    write_deep_frames("dim", 5, 900)

    def embedded(*flags):
        assert main(["embed", str(folders(plan)[0]), "dim", "--out", "e.parquet", *flags]) == 0
        return np.stack(pd.read_parquet("e.parquet")["embedding"])

    np.testing.assert_array_equal(embedded(), embedded("--bit-depth", "12"))
    assert not np.allclose(embedded(), embedded("--bit-depth", "10"))
