"""The attentive probe, the vote of neighbours, and every block's features."""

import json
import shutil

import cv2
import numpy as np
import pandas as pd
import pytest
import timm
import torch
from safetensors.torch import load_file
from torch.nn import functional

import endostride
from endostride.config.architectures import image_architecture
from endostride.formats.encoder import EncoderCard
from endostride.jobs import paths
from endostride.models.attentive import AttentiveClassifier
from endostride.models.encoders import ClipEncoder, as_clip_encoder
from endostride.models.foreign import official_names
from endostride.models.image_vit import seeded_image_vit
from endostride.probes.attentive import recipe
from endostride.probes.neighbours import NeighbourSettings, vote
from support import outputs
from support.studies import (
    DATA_RULES,
    ENCODER_RULES,
    EVALUATION_RULES,
    NO_EXTRAS,
    planned,
    run_jobs,
    small,
)
from support.videos import footage, write_video


@pytest.mark.parametrize(("file", "depth"), [("vjepa", 1), ("vjepa2", 1), ("vjepa2", 4)])
def test_the_attentive_classifier_is_the_official_one(reference, file, depth):
    numbers = load_file(reference / f"reference/{file}_probe.safetensors")

    def part(prefix):
        chosen = {
            k.partition(prefix)[2]: v for k, v in numbers.items() if f"depth{depth}/{prefix}" in k
        }
        for name in ("pooler.", "cross_attention_block.", "xattn.", "_tokens"):
            chosen = {key.replace(name, ""): value for key, value in chosen.items()}
        return official_names(chosen | {"query": chosen["query"][0]})

    probe = AttentiveClassifier(32, 4, depth, 5)
    probe.load_state_dict({k: v for k, v in part("weights/").items() if not k.startswith("proj.")})
    logits = probe(numbers["tokens"])
    functional.cross_entropy(logits, numbers["labels"]).backward()
    ours = [logits, probe.query.grad, probe.kv.weight.grad]
    theirs = [numbers[f"depth{depth}/logits"], *map(part("grad/").get, ("query", "kv.weight"))]
    torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=1e-4)


def test_the_vote_is_dinos(reference):
    known = json.loads((reference / "reference/knn.json").read_text())
    data = load_file(reference / "data/cholect50/dinov2_small.safetensors")
    features, phase, video = (
        data["cls"].float().numpy(),
        data["phase"].numpy(),
        data["video"].numpy(),
    )

    def correct(block, k, name):
        own, settings = video == int(name), NeighbourSettings(k=k, temperature=0.07)
        shares = vote(features[~own, block], phase[~own], features[own, block], 7, settings)
        return int((shares.argmax(axis=1) == phase[own]).sum())

    for k, counts in known["correct_last_block"].items():
        assert {name: correct(-1, int(k), name) for name in counts} == counts
    by_block = [sum(correct(block, 20, name) for name in known["frames"]) for block in range(12)]
    # In the first blocks, many neighbours are equally near but for rounding, which the CPU decides.
    assert by_block[:4] == pytest.approx(known["correct_by_block_k20"][:4], abs=3)
    assert by_block[4:] == pytest.approx(known["correct_by_block_k20"][4:], abs=1)


def test_every_block_of_dinov2_is_the_reference(reference):
    folder = reference / "data/cholect50"
    first = sorted((folder / "videos/VID68").iterdir())[0]
    frame = torch.from_numpy(cv2.imread(str(first), cv2.IMREAD_COLOR_RGB))[None]
    encoder = endostride.load_encoder("facebook/dinov2-small")
    with torch.no_grad():
        layers = torch.cat(encoder.layers(frame, torch.zeros(1, 1, dtype=int)))
    known = load_file(folder / "dinov2_small.safetensors")["cls"][0].float()
    torch.testing.assert_close(layers, known, atol=0.02, rtol=0.01)


@pytest.mark.parametrize(
    ("name", "depth", "tokens"), [("ours", 4, 17), ("test_vit", 6, 17), ("test_resnet", 5, 4)]
)
def test_the_last_layer_is_the_embedding(name, depth, tokens):
    network = seeded_image_vit(image_architecture("tiny", 64), 0)
    if name != "ours":
        sized = {"img_size": 64} if "vit" in name else {}
        network = timm.create_model(name, num_classes=0, **sized)
    encoder = as_clip_encoder(network, EncoderCard(kind="timm", image_size=64))
    frames, clips = torch.from_numpy(footage(0, 3)), torch.tensor([[0, 1], [1, 2]])
    layers = encoder.layers(frames, clips)
    torch.testing.assert_close(layers[-1], encoder.embed(frames, clips))
    assert len(layers) == depth and encoder.tokens(frames, clips).shape[:2] == (2, 2 * tokens)


class Planted(ClipEncoder):
    """Noise, in which two tokens of 32 are marked. They point in opposite directions, along an
    axis that the frame's brightness chooses."""

    network = torch.nn.Identity()

    def tokens(self, frames, clips):
        tokens = []
        for frame in frames[clips[:, 0]]:
            rng = np.random.default_rng(int(frame.sum()))
            own, (first, second) = rng.normal(size=(32, 16)), rng.permutation(32)[:2]
            axis = int(frame[:8].float().mean() > 128)
            own[first, axis] += 8
            own[second, axis] -= 8
            tokens.append(own)
        return torch.tensor(np.array(tokens)).float()

    def embed(self, frames, clips):
        return self.tokens(frames, clips).mean(dim=1)


def test_attention_finds_what_cancels_in_the_mean(here, monkeypatch):
    videos, labels = ["video,path,split"], ["video,frame,sign"]
    for number, split in enumerate(["train"] * 3 + ["val", "test", "test"]):
        frames, sign = footage(number, 100, 32), np.random.default_rng(number).integers(2, size=100)
        frames[:, :10] = 40 + 180 * sign[:, None, None, None]
        write_video(here / f"{number}.mp4", frames)
        videos.append(f"v{number},{number}.mp4,{split}")
        labels += [f"v{number},{frame},{each}" for frame, each in enumerate(sign)]
    for name, lines in (("videos", videos), ("labels", labels)):
        (here / f"{name}.csv").write_text("\n".join(lines))
    for module in ("endostride.models.encoders", recipe.__name__):
        monkeypatch.setattr(f"{module}.open_encoder", lambda *_: Planted())
    grid = {"learning_rate": [1e-6, 0.02], "weight_decay": [0.01], "epochs": 8, "heads": 2}
    config = small(
        NO_EXTRAS,
        clip={"frames": 1},
        baselines=["untrained"],
        evaluate={"tasks": ["sign"], "probes": ["linear", "attentive"], "hop": 1},
        probes={"attentive": grid},
    )

    def scores():
        run_jobs(
            planned(config | {"pretrain": False}),
            *DATA_RULES,
            *ENCODER_RULES,
            *EVALUATION_RULES,
            "aggregate",
        )
        rows = pd.read_csv(outputs.METRICS).query("metric == 'auroc'")
        return dict(zip(rows["protocol"], rows["value"], strict=True))

    kept = scores()
    assert kept["attentive"] > 0.95 and abs(kept["linear"] - 0.5) < 0.12
    slow, fast = pd.read_csv(outputs.TRIALS).query("protocol == 'attentive'")["value"]
    assert slow < 0.9 < fast
    monkeypatch.setattr(recipe, "MOST_KEPT_BYTES", 0)
    shutil.rmtree(paths.EVALUATIONS / "finetune")
    assert scores() == pytest.approx(kept)
