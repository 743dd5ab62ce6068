"""What makes a step fast on a GPU, as far as a CPU can show it; and the checks for a GPU."""

from contextlib import nullcontext
from functools import partial

import numpy as np
import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch._inductor import config as inductor_config
from torch.utils._python_dispatch import TorchDispatchMode

from endostride.config.architectures import Stack, image_architecture, video_architecture
from endostride.config.load import load_config
from endostride.data.embedding import VideoClips, embed_videos
from endostride.data.sampling import ClipSampler, ImageSampler
from endostride.errors import StudyError
from endostride.formats.encoder import EncoderCard
from endostride.models.encoders import VideoClipEncoder
from endostride.models.image_vit import seeded_image_vit
from endostride.models.transformer import Transformer
from endostride.models.video_vit import seeded_video_vit
from endostride.objectives.msn.recipe import MsnRecipe
from endostride.objectives.videomae.recipe import VideoMAERecipe
from endostride.training.checkpoints import Checkpoints
from endostride.training.compiling import CompileCache
from endostride.training.devices import ProcessGroup
from endostride.training.inference import DeviceEncoder
from endostride.training.kernels import ThroughOneDnn
from endostride.training.loop import LoopOptions, train
from endostride.training.memory import kept_bytes
from endostride.training.step import Stepper
from support.studies import spoil, videomae_settings
from support.videos import footage, store_of

CPU, GPU = torch.device("cpu"), torch.device("cuda", 0)
needs_gpu = [
    pytest.mark.cuda,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU"),
]


@pytest.fixture(autouse=True)
def no_key_in_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "settings"))


def on_gpu(test):
    for mark in needs_gpu:
        test = mark(test)
    return test


@pytest.fixture(params=["videomae", "videomae with a varying count", "msn"])
def make(request, tmp_path):
    store = store_of(tmp_path / "v.arrow", footage(0, 48))
    config = load_config(
        {
            "pretrain": {"steps": 12, "batch_size": 4, "max_gradient_norm": 1},
            "msn": {"pretrain": {"epochs": 2, "batch_size": 8}},
        }
    )

    def recipe():
        if request.param == "msn":
            trunk, sampler = (
                seeded_image_vit(image_architecture("tiny", 64), 0),
                ImageSampler([store], [np.arange(48)], 8, 0),
            )
            return MsnRecipe(trunk, EncoderCard(kind="msn"), config.msn.pretrain, sampler)
        frames = 8 if request.param == "videomae" else 4
        sampler = ClipSampler([store], frames=frames, size=64, stride=1, seed=0)
        return VideoMAERecipe(
            video_architecture("tiny", frames, 64), videomae_settings(**config.pretrain), sampler
        )

    return recipe


def batch(recipe, step, device=CPU):
    return {
        k: torch.from_numpy(v).to(device)
        for k, v in recipe.batches(step, range(recipe.batch_size)).items()
    }


def test_a_step_compiles_once_into_one_graph(make):
    recipe, counter = make(), CompileCounterWithBackend("eager")
    torch.compiler.reset()
    compiled = torch.compile(recipe.model, backend=counter, fullgraph=True, dynamic=False)
    for step in range(4):
        torch.testing.assert_close(
            compiled(**batch(recipe, step)), recipe.model(**batch(recipe, step))
        )
    assert counter.frame_count == 1


class Waits(TorchDispatchMode):
    """Records the operations whose result a host has to wait for."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        masked = operation is torch.ops.aten.index.Tensor and any(
            i is not None and i.dtype == torch.bool for i in args[1]
        )
        shaped_by_data = (
            torch.Tag.dynamic_output_shape in operation.tags
            and operation is not torch.ops.aten.index.Tensor
        )
        if masked or shaped_by_data or torch.Tag.data_dependent_output in operation.tags:
            self.seen.append(operation)
        return operation(*args, **(kwargs or {}))


def test_a_step_never_makes_the_host_wait(make):
    recipe = make()
    stepper, inputs = Stepper(recipe, ProcessGroup(CPU), "float32", False), batch(recipe, 0)
    with Waits() as waits:
        logged = stepper(3, inputs)
        assert waits.seen == []
        logged[0].item()
        assert waits.seen


def gradient_of(recipe, device, precision):
    logged = Stepper(recipe, ProcessGroup(device), precision, False)(0, batch(recipe, 0, device))
    return logged[0].item(), torch.cat(
        [p.grad.flatten() for p in recipe.model.parameters() if p.requires_grad]
    ).cpu()


@pytest.mark.parametrize("device", [CPU, pytest.param(GPU, marks=needs_gpu)])
@pytest.mark.parametrize("half", ["bf16", "fp16"])
def test_half_precision_stays_close_to_float32(make, device, half):
    (loss, gradient), (exact_loss, exact) = (
        gradient_of(make(), device, half),
        gradient_of(make(), CPU, "float32"),
    )
    assert loss != exact_loss
    assert loss == pytest.approx(exact_loss, rel=5e-3)
    assert torch.cosine_similarity(gradient, exact, dim=0) > 0.98


def test_training_goes_on_if_compiling_fails(make, monkeypatch, caplog):
    def no_compiler(graph, inputs):
        raise OSError("no C compiler")

    real = torch.compile
    torch.compiler.reset()
    monkeypatch.setattr(torch, "compile", lambda model, **_: real(model, backend=no_compiler))
    recipe = make()
    logged = Stepper(recipe, ProcessGroup(CPU), "float32", True)(0, batch(recipe, 0))
    assert logged[0] == gradient_of(make(), CPU, "float32")[0]
    assert "goes on without it" in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize("make", ["videomae"], indirect=True)
def test_the_real_compiler_gives_the_same_losses_and_leaves_its_cache(make, tmp_path):
    torch.compiler.reset()
    steppers = [
        Stepper(make(), ProcessGroup(CPU), "float32", compiled, cache=tmp_path / "c")
        for compiled in (True, False)
    ]
    for step in range(3):
        torch.testing.assert_close(
            *(each(step, batch(each.recipe, step)) for each in steppers), atol=1e-4, rtol=0
        )
    assert steppers[0].compiled
    shapes = [t.shape for t in (*batch(make(), 0).values(), *make().model.parameters())]
    key = tmp_path / "c", CPU, shapes, "float32", False, 1
    assert CompileCache(*key).loaded
    spoil(next((tmp_path / "c").iterdir()))
    assert not CompileCache(*key).loaded


@on_gpu
# monkeypatch would undo this by deleting the setting, and every later compilation would fail.
@inductor_config.patch({"triton.cudagraph_or_error": True})
def test_a_compiled_run_on_a_gpu_follows_the_cpu_and_resumes(make, tmp_path):
    torch.compiler.reset()
    expected = train(make(), tmp_path / "cpu", ProcessGroup(CPU), LoopOptions()).history[:, 0]
    interrupted, options = make(), LoopOptions(workers=2, checkpoint_seconds=0)
    interrupted.prepare = lambda step: 1 / (step - 7)
    with pytest.raises(ZeroDivisionError):
        train(interrupted, tmp_path / "gpu", ProcessGroup(GPU), options)
    outcome = train(make(), tmp_path / "gpu", ProcessGroup(GPU), options)
    assert outcome.performance["compiled"]
    np.testing.assert_allclose(outcome.history[:, 0], expected, rtol=0.05)


@on_gpu
def test_a_step_on_a_gpu_reads_nothing_back(make):
    torch.compiler.reset()
    recipe = make()
    stepper, batches = (
        Stepper(recipe, ProcessGroup(GPU), "bf16", True),
        [batch(recipe, s, GPU) for s in range(6)],
    )
    try:
        for step, inputs in enumerate(batches):
            torch.cuda.set_sync_debug_mode("error" if step >= 4 else "default")
            stepper(step, inputs)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert stepper.compiled


@on_gpu
def test_embeddings_on_a_gpu_are_those_of_the_cpu(tmp_path):
    def embed(device):
        encoder = VideoClipEncoder(seeded_video_vit(video_architecture("small", 8, 64), 0))
        clips = VideoClips(store_of(tmp_path / "v", footage(0, 24)), np.arange(24).reshape(3, 8))
        embedder = DeviceEncoder(encoder, device)
        if device == GPU:
            embedder.compile(tmp_path)
        return np.stack(list(embed_videos(embedder, [clips] * 3, 2, threads=4)))

    np.testing.assert_allclose(embed(GPU), embed(CPU), atol=0.05)


def test_running_out_of_memory_is_not_blamed_on_the_compiler(make, monkeypatch):
    def full(**batch):
        raise torch.OutOfMemoryError("out of memory")

    monkeypatch.setattr(torch, "compile", lambda model, **_: full)
    recipe = make()
    with pytest.raises(torch.OutOfMemoryError):
        Stepper(recipe, ProcessGroup(CPU), "float32", True)(0, batch(recipe, 0))


def test_running_out_of_memory_names_the_remedy(make, tmp_path):
    def full(step):
        raise torch.OutOfMemoryError("out of memory")

    (recipe := make()).prepare = full
    with pytest.raises(StudyError, match=r"ran out of memory\. Set compute\.recompute"):
        train(recipe, tmp_path, ProcessGroup(CPU), LoopOptions())


@pytest.mark.parametrize("device", [CPU, pytest.param(GPU, marks=needs_gpu)])
def test_recomputed_activations_give_the_same_gradients_from_less_memory(make, device):
    gradients, kept = [], []
    for room in (1e12, 0):
        recipe = make()
        inputs, model = batch(recipe, 0, device), recipe.model
        (stepper := Stepper(recipe, ProcessGroup(device), "float32", False, room))(0, inputs)
        assert stepper.recomputes == (room == 0)
        gradients.append([p.grad for p in model.parameters() if p.requires_grad])
        kept.append(kept_bytes(model, partial(model, **inputs)))
    torch.testing.assert_close(*gradients)
    assert kept[1] < kept[0]


@pytest.mark.parametrize("make", ["videomae"], indirect=True)
def test_fp16_leaves_out_a_step_that_overflows_and_resumes_with_its_scale(make, tmp_path):
    def start(scale):
        stepper = Stepper(recipe := make(), ProcessGroup(CPU), "fp16", False)
        stepper.scaler.load_state_dict(stepper.scaler.state_dict() | {"scale": scale})
        return stepper, Checkpoints(tmp_path, recipe.model, stepper.optimiser, stepper.scaler)

    (first, saving), (second, restoring) = start(2.0**60), start(1.0)
    first(5, batch(first.recipe, 5))
    torch.testing.assert_close(
        *(each.recipe.model.state_dict() for each in (first, second)), atol=0, rtol=0
    )
    saving.save(torch.zeros(1, 1), finished=False)
    restoring.restore()
    assert second.scaler.get_scale() == 2.0**59
    assert second.scaler.state_dict() == first.scaler.state_dict()


def test_onednn_gives_the_usual_outputs_and_gradients():
    network = Transformer(Stack(width=192, depth=1, heads=3))
    tokens, found = torch.randn(1, 787, 192, generator=torch.Generator().manual_seed(0)), []
    for kernels in (nullcontext(), ThroughOneDnn()):
        with kernels:
            loss = network.through_blocks(tokens).square().mean()
            with torch.no_grad():
                inferred = network.through_blocks(tokens)
        found.append((inferred, torch.autograd.grad(loss, list(network.blocks.parameters()))))
        assert ("Convolution" in str(_nodes(loss.grad_fn))) == isinstance(kernels, ThroughOneDnn)
    torch.testing.assert_close(*found, atol=2e-5, rtol=1e-4)


def _nodes(node, depth=8):
    return [node, *(_nodes(each, depth - 1) for each, _ in node.next_functions if each and depth)]


@pytest.mark.parametrize("works", [True, False])
def test_a_compiled_stream_gives_each_video_its_own_embeddings(
    tmp_path, monkeypatch, caplog, works
):
    def no_compiler(graph, inputs):
        raise OSError("no C compiler")

    counter, real = CompileCounterWithBackend("eager" if works else no_compiler), torch.compile
    torch.compiler.reset()
    monkeypatch.setattr(torch, "compile", lambda function: real(function, backend=counter))
    encoder = VideoClipEncoder(seeded_video_vit(video_architecture("tiny", 4, 64), 0)).eval()
    stores = [store_of(tmp_path / str(n), footage(n, 40)) for n in range(3)]
    videos = [
        VideoClips(s, np.arange(n)[:, None] + range(4))
        for s, n in zip(stores, (7, 3, 8), strict=True)
    ]
    with torch.no_grad():
        clips = (torch.from_numpy(v.store.decode(v.positions.ravel())) for v in videos)
        expected = [encoder.network(each.unflatten(0, (-1, 4))) for each in clips]
    (embedder := DeviceEncoder(encoder, CPU)).compile(tmp_path)
    with torch.compiler.set_stance("default"):
        for found, each in zip(embed_videos(embedder, videos, 5, threads=3), expected, strict=True):
            np.testing.assert_allclose(found, each, atol=1e-5)
    assert ("goes on without it" in caplog.text) != works
    assert 1 <= counter.frame_count <= 2
