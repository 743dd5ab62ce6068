"""Tells which samples show the same lesion, so that a long look at one does not count for more."""

import numpy as np
import pandas as pd

from endostride.formats.labels import read_ids
from endostride.tasks.samples import Samples


def lesion_weights(samples: Samples) -> np.ndarray:
    """Returns [N]: one over the number of samples that show each sample's lesion.

    A lesion goes by its id. Without one, the samples of a video that have the same number are one
    lesion. Among still images, those of a patient take the place of a video's.
    """
    column = samples.task.labels.number
    assert column
    table = samples.table
    ids = np.full(len(samples), "", object)
    for rows in samples.by_store():
        stored = read_ids(samples.label_files[table["video"].iat[rows[0]]], column)
        ids[rows] = [" ".join(stored[centre]) for centre in table["centre"].to_numpy()[rows]]
    lesions = pd.DataFrame(
        {
            "owner": table["patient"].where(table["is_still"], table["video"]),
            "id": ids,
            "number": np.where(ids == "", samples.target, 0),
            "is_labelled": samples.labelled,
        }
    )
    lesion = lesions.groupby(list(lesions), dropna=False).ngroup().to_numpy()
    return 1 / np.bincount(lesion)[lesion]
