"""What planning learns of a public model without its weights, and the starts that it refuses."""

import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import huggingface_hub
import pytest
import timm
import torch

from endostride.config.architectures import video_architecture
from endostride.config.load import default_settings, load_config
from endostride.errors import StudyError
from endostride.formats.encoder import CARD, EncoderCard
from endostride.jobs import paths
from endostride.models.starts import _from_timm, _require_same_outputs
from endostride.running.plans import build_plan
from endostride.study.starts import other_than_a_plain_vit
from support.studies import NO_EXTRAS, folders, planned, small, write_sheet_study

VJEPA2 = {"model_type": "vjepa2", "frames_per_clip": 64, "crop_size": 256, "hidden_size": 1024}
VIDEOMAE = {"model_type": "videomae", "hidden_size": 96, "num_hidden_layers": 4, "image_size": 224}
ON_THE_HUB = {"kind": "huggingface", "name": "some/model"}
BASELINE = small(
    NO_EXTRAS,
    evaluate={"tasks": ["polyp"], "probes": ["linear"]},
    tasks={"polyp": {"level": "frame"}},
    baselines=["theirs"],
    encoders={"theirs": ON_THE_HUB},
)


@pytest.fixture
def hub(here, monkeypatch):
    """A hub on loopback with an empty cache. It serves its `config`, or fails if that is None."""
    state = SimpleNamespace(config=None, requests=0)

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            state.requests += 1
            self.send_response(200 if state.config else 503)
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", "b" * 40)
            self.send_header("Content-Length", str(len(json.dumps(state.config))))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(json.dumps(state.config).encode())

        def log_message(self, *_):
            pass

    write_sheet_study(here)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        for name, value in {
            "ENDPOINT": address,
            "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(here / "hub"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_TELEMETRY": True,
        }.items():
            monkeypatch.setattr(huggingface_hub.constants, name, value)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield state
        server.shutdown()


def treatment(plan):
    """Returns the strides of the baseline's clips, and the size of the largest frames."""
    entries = [entry for entry in plan.study.entries if entry.cell.encoder == "theirs"]
    strides = [entry.sampling.trailing_stride or 1 for entry in entries]
    return strides, max(job.size for job in plan.of("extract_frames"))


def problems(config):
    return build_plan(load_config(config)).problems


@pytest.mark.parametrize(
    ("config", "expected"),
    [(VJEPA2, ([1, 3], 256)), ({"model_type": "dinov2", "image_size": 518}, ([1, 1], 224))],
)
def test_the_hub_is_asked_once_what_a_model_takes(hub, config, expected):
    hub.config = config
    assert treatment(planned(BASELINE)) == expected
    hub.config = VIDEOMAE
    hub.requests = 0
    shutil.rmtree("hub")
    assert treatment(planned(BASELINE)) == expected
    assert not hub.requests


def test_a_config_in_the_cache_needs_no_hub(hub):
    hub.config = VJEPA2
    assert not problems(BASELINE)
    hub.config = None
    assert treatment(planned(BASELINE)) == ([1, 3], 256)


def test_a_hub_that_does_not_answer_stops_the_plan_after_one_try(hub):
    (problem,) = problems(small(BASELINE, seeds=[0, 1, 2]))
    assert problem.startswith("encoders.theirs: config.json of the model 'some/model' could not")
    assert hub.requests == 1


def test_the_entries_of_config_yaml_need_no_hub(hub):
    entries = default_settings()["encoders"]
    public = [label for label, entry in entries.items() if "name" in entry]
    assert not problems(small(NO_EXTRAS, baselines=public))
    assert not hub.requests


@pytest.mark.parametrize(("config", "size"), [(VJEPA2, 256), (VIDEOMAE, 224)])
def test_a_stored_model_needs_no_hub_and_its_wrong_scores_are_named(hub, config, size):
    hub.config = {"model_type": "vit"}  # It is planned as when its config was not read.
    before = planned(BASELINE)
    (embedding,) = [job for job in before.of("embed") if job.name.startswith("theirs")]
    folder = embedding.encoder
    (stride_one,) = [each.folders["natural"] for each in embedding.sets]
    for stored in (stride_one, paths.EVALUATIONS / "linear" / folder.name, folder / "model"):
        stored.mkdir(parents=True, exist_ok=True)
    for data in before.data:
        data.index.output.parent.mkdir(parents=True, exist_ok=True)
        data.index.output.touch()
    if config is VIDEOMAE:
        card = EncoderCard(kind="videomae", architecture=video_architecture("tiny", 16, size))
    else:
        card = EncoderCard(kind="huggingface", image_size=size, public_frames=64)
        (folder / "model/config.json").write_text(json.dumps(config))
    card.write(folder / CARD)
    names = json.loads(paths.NAMES.read_text())
    paths.NAMES.write_text(json.dumps(names | {"readings": {}}))
    shutil.rmtree("hub")
    hub.requests = 0

    after = build_plan(load_config(BASELINE))
    assert treatment(after) == ([1, 3], size) and not hub.requests
    assert folders(after) == folders(before)
    notices = " ".join(after.names.notices)
    assert "clips of stride 1 only" in notices
    assert ("extracted again at 256" in notices) == (size > 224)


def starting(objective, entry):
    config = small(
        NO_EXTRAS, strides=[1], clip={"size": 64}, baselines=[], encoders={"theirs": entry}
    )
    pretrain = {"objective": objective, "model": "tiny", "start": "theirs"}
    return config | {"pretrain": pretrain}


@pytest.mark.parametrize(
    ("objective", "entry", "config", "reason"),
    [
        ("msn", {"kind": "timm", "name": "resnet18.a1_in1k"}, None, "is timm's resnet18,"),
        ("msn", {"kind": "timm", "name": "hf-hub:some/model"}, {"architecture": "swin_x"}, "swin"),
        ("msn", ON_THE_HUB, {"model_type": "convnext"}, "is transformers' convnext"),
        ("msn", ON_THE_HUB, {"model_type": "dinov2", "use_swiglu_ffn": True}, "a gated MLP"),
        ("msn", ON_THE_HUB, VIDEOMAE, "takes video"),
        ("videomae", ON_THE_HUB, {"model_type": "vit"}, "msn, start: theirs}"),
        ("vjepa", {"kind": "timm", "name": "resnet18"}, None, "msn, start: dinov2-small}"),
        ("vjepa", ON_THE_HUB, VJEPA2, "is transformers' vjepa2"),
    ],
)
def test_a_start_that_cannot_fit_is_refused_and_one_that_does_is_named(
    hub, objective, entry, config, reason
):
    hub.config = config
    (problem,) = problems(starting(objective, entry))
    assert reason in problem
    assert ("dinov2-small or dino-small" if objective == "msn" else "videomae-base") in problem


def test_a_videomae_of_another_size_is_refused_by_its_config(hub):
    hub.config = VIDEOMAE | {"hidden_size": 768}
    (problem,) = problems(starting("videomae", ON_THE_HUB))
    assert "has the width 768, and the network to be trained (model: tiny) has 96" in problem


@pytest.mark.parametrize(
    ("objective", "entry", "config"),
    [
        ("msn", default_settings()["encoders"]["dinov2-small"], None),
        ("msn", default_settings()["encoders"]["dino-small"], None),
        ("msn", ON_THE_HUB, {"model_type": "vit_mae"}),
        ("videomae", ON_THE_HUB, VIDEOMAE),
    ],
)
def test_a_start_that_fits_is_planned(hub, objective, entry, config):
    hub.config = config
    assert not problems(starting(objective, entry))


@pytest.mark.parametrize(
    "name",
    [
        "vit_small_patch14_reg4_dinov2",
        "vit_giant_patch14_dinov2",
        "vit_small_patch16_dinov3",
        "vit_base_patch32_clip_224",
        "vit_base_patch32_clip_quickgelu_224",
        "vit_base_patch16_siglip_224",
        "vit_medium_patch16_gap_240",
        "vit_relpos_small_patch16_224",
        "deit3_small_patch16_224",
        "deit_tiny_distilled_patch16_224",
        "flexivit_small",
        "eva_large_patch14_196",
        "beit_base_patch16_224",
    ],
)
def test_a_name_of_timm_is_refused_just_if_the_job_would_refuse_it(name):
    torch.manual_seed(0)
    model = timm.create_model(name, num_classes=0, depth=1, embed_dim=48, num_heads=2).eval()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(0.3 * torch.randn_like(parameter))
    try:
        _require_same_outputs(_from_timm(model, name), model, name)
        fits = True
    except StudyError:
        fits = False
    assert fits == (other_than_a_plain_vit({"architecture": name}) is None)
