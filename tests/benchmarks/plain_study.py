"""The script that a researcher would write in endostride's place, for the three benchmark studies.

python tests/benchmarks/plain_study.py STUDY DATA

It uses PyAV, transformers and scikit-learn, and nothing of endostride. It embeds each frame once,
keeps everything in memory, chooses the probe's strength on validation patients, and prints the
test scores as JSON. It gives no intervals, and runs no controls.
"""

import json
import sys
import warnings
from pathlib import Path

import av
import numpy as np
import pandas as pd
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold
from sklearn.preprocessing import StandardScaler
from torch.nn.functional import adaptive_avg_pool2d, interpolate
from transformers import AutoModel

SIZE = 224
SIDE = 16
BATCH_SIZE = 32
STRENGTHS = [1e-4, 1e-3, 1e-2, 0.1, 1, 10, 100, 1000, 10000]
STRIDES = [1, 2, 3]
CLIP_FRAMES = 4
FOLDS = 5
TRAINING_CELLS = 65_536
MEAN = 255 * torch.tensor([0.485, 0.456, 0.406])
STD = 255 * torch.tensor([0.229, 0.224, 0.225])


def decoded(path):
    with av.open(str(path)) as container:
        frames = container.decode(video=0)
        return np.stack(
            [
                frame.to_ndarray(width=SIZE, height=SIZE, format="rgb24", interpolation="AREA")
                for frame in frames
            ]
        )


@torch.inference_mode()
def embedded(data, read):
    """Returns a row for each frame, and what `read` takes from the tokens of each."""
    model = AutoModel.from_pretrained("facebook/dinov2-small").eval()
    videos = pd.read_csv(data / "polypgen/videos.csv")
    labels = pd.read_csv(data / "polypgen/labels.csv").groupby(["video", "frame"])["polyp"].max()
    features = []
    for path in videos["path"]:
        for batch in torch.from_numpy(decoded(data / "polypgen" / path)).split(BATCH_SIZE):
            pixels = ((batch - MEAN) / STD).permute(0, 3, 1, 2)
            features.append(read(model(pixel_values=pixels).last_hidden_state).clone())
    return videos.merge(labels.reset_index(), on="video"), torch.cat(features).numpy()


def path_of_models(features, target):
    """Yields the probe at each strength. Each fit starts from the one before."""
    scaler = StandardScaler()
    known = scaler.fit_transform(features.astype(np.float64))
    model = LogisticRegression(solver="newton-cholesky", class_weight="balanced", warm_start=True)
    for strength in STRENGTHS:
        model.set_params(C=strength).fit(known, target)
        weight = model.coef_[0] / scaler.scale_
        yield weight.astype(np.float32), float(model.intercept_[0] - weight @ scaler.mean_)


def scores_on_test(features, target, split):
    train, val, test = (split == name for name in ("train", "val", "test"))

    def merit(model):
        weight, _ = model
        if len(set(target[val])) < 2:
            return 0
        return roc_auc_score(target[val], features[val] @ weight)

    weight, bias = max(path_of_models(features[train], target[train]), key=merit)
    return features[test] @ weight + bias


def frame_task(data):
    frames, features = embedded(data, lambda tokens: tokens[:, 0])
    target, split = frames["polyp"].to_numpy(), frames["split"].to_numpy()
    scores = scores_on_test(features, target, split)
    return {"auroc": roc_auc_score(target[split == "test"], scores)}


def strides_under_folds(data):
    frames, features = embedded(data, lambda tokens: tokens[:, 0])
    polyp = frames["polyp"].to_numpy()
    fold = np.zeros(len(frames), int)
    for number, (_, tested) in enumerate(GroupKFold(FOLDS).split(frames, groups=frames["patient"])):
        fold[tested] = number
    clips = {"frames": np.arange(len(frames))[:, None]}
    for stride in STRIDES:
        offsets = stride * np.arange(CLIP_FRAMES)
        videos = frames.groupby("video", sort=False).indices.values()
        starts = np.concatenate([rows[: max(len(rows) - offsets[-1], 0)] for rows in videos])
        clips[f"stride {stride}"] = starts[:, None] + offsets

    found = {}
    for name, rows in clips.items():
        pooled, target, own = features[rows].mean(axis=1), polyp[rows].max(axis=1), fold[rows[:, 0]]
        scores = np.zeros(len(rows))
        for number in range(FOLDS):
            split = np.select(
                [own == number, own == (number + 1) % FOLDS], ["test", "val"], "train"
            )
            scores[own == number] = scores_on_test(pooled, target, split)
        found[name] = roc_auc_score(target, scores)
    return found


def segmentation(data):
    frames, tokens = embedded(data, lambda tokens: tokens[:, 1:])
    files = [data / f"polypgen-masks/{row.video}/{row.frame}.png" for row in frames.itertuples()]
    masks = [torch.from_numpy(np.array(Image.open(file).convert("L")) > 127) for file in files]
    train, val, test = (
        np.flatnonzero(frames["split"] == name) for name in ("train", "val", "test")
    )

    shares = [adaptive_avg_pool2d(masks[row][None].float(), SIDE).flatten() for row in train]
    target = (torch.cat(shares) > 0.5).numpy()
    drawn = np.random.default_rng(0).permutation(len(target))[:TRAINING_CELLS]
    cells = tokens[train].reshape(len(target), -1)

    def dice(model, rows):
        weight, bias = model
        values = {}
        for row in filter(lambda row: masks[row].any(), rows):
            logits = torch.from_numpy(tokens[row] @ weight + bias).view(1, 1, SIDE, SIDE)
            found = interpolate(logits, masks[row].shape, mode="bilinear")[0, 0] > 0
            overlap = (found & masks[row]).count_nonzero()
            values[row] = float(2 * overlap / (found.count_nonzero() + masks[row].count_nonzero()))
        return pd.Series(values).groupby(frames["patient"]).mean().mean()

    # As in endostride, the search ends when two strengths in a row have done no better.
    tried = []
    for model in path_of_models(cells[drawn], target[drawn]):
        tried.append((dice(model, val), model))
        best = max(range(len(tried)), key=lambda number: tried[number][0])
        if len(tried) - best > 2:
            break
    return {"dice": dice(tried[best][1], test)}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    studies = {study.__name__: study for study in (frame_task, strides_under_folds, segmentation)}
    print(json.dumps(studies[sys.argv[1]](Path(sys.argv[2]))))
