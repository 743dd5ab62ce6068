"""Has transformers load and run its image and video models.

A model is fetched once and stored in an encoder's folder. Its card is our record of what it is and
which input it takes. `guesses` collects a sentence for the user on whatever had to be assumed.
"""

import inspect
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from endostride.config.sources import ImageModelOptions
from endostride.errors import StudyError, listed
from endostride.formats.encoder import PUBLIC_MODEL
from endostride.models.hub import fetched_commit, has_file
from endostride.models.pixels import IMAGENET_GUESS, RGB, Standardisation, measure, sample_frames

_USUAL_HEADS = re.compile(r"(\w*classifier|decoder|head|pooler)\.")
_DINOV2 = ("dinov2", "dinov2_with_registers")
_IMAGE_PROCESSOR = "preprocessor_config.json"
_VIDEO_PROCESSOR = "video_preprocessor_config.json"
_JOINT_PROCESSOR = "processor_config.json"
_GEOMETRY = ("do_resize", "do_center_crop", "do_pad", "do_thumbnail", "do_sample_frames")
"""The steps of a processor that give way to ours, which squashes the whole frame."""


def _library() -> Any:
    """Imports and returns transformers, which is an optional dependency."""
    try:
        import transformers
    except ImportError as error:
        raise StudyError(
            "Hugging Face models need transformers. Install it: pip install transformers"
        ) from error
    return transformers


@contextmanager
def quietly() -> Iterator[None]:
    """Hides transformers' progress bars, and its table of the weights that are judged here."""
    logging = _library().utils.logging
    verbosity = logging.get_verbosity()
    has_bars = logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if has_bars:
            logging.enable_progress_bar()


@quietly()
def pretrained(name: str, kind: str = "AutoModel", **options: Any) -> Any:
    """Loads a transformers model so that it never fetches or runs code from the hub.

    Such code could come in three ways: as the classes that its config names, as a kernel for
    attention, and as the kernels that transformers swaps in when a model on a GPU starts to train.
    """
    return getattr(_library(), kind).from_pretrained(
        name, trust_remote_code=False, attn_implementation=None, use_kernels=False, **options
    )


class Loaded(NamedTuple):
    """A model as transformers loads it, with the input that it takes."""

    model: Any
    missing: list[str]
    """The weights that its files lack, and that transformers has drawn at random."""
    unexpected: list[str]
    """The weights in its files that it has no place for."""
    size: int
    """The side of its frames, in pixels."""
    frames: int | None
    """The number of frames in a clip. None if it takes images."""
    standardisation: Standardisation


def load_with_transformers(options: ImageModelOptions, guesses: list[str]) -> Loaded:
    """Loads the model that `options` names, and finds out which input it takes."""
    model, report = pretrained(
        options.name, revision=options.revision, output_loading_info=True, dtype="float32"
    )
    config = getattr(model, "vision_model", model).config
    size = options.size
    frames = getattr(config, "num_frames", None)
    if hasattr(config, "frames_per_clip"):  # V-JEPA 2 takes any number.
        frames = options.frames or config.frames_per_clip
    if frames:
        size = getattr(config, "crop_size", None) or config.image_size
    return Loaded(
        model=model,
        missing=sorted(report["missing_keys"]),
        unexpected=sorted(report["unexpected_keys"]),
        size=size,
        frames=frames,
        standardisation=_standardisation(options, size, frames, guesses),
    )


def store_loaded(
    loaded: Loaded, options: ImageModelOptions, folder: Path
) -> tuple[dict[str, Any], Tensor]:
    """Checks and stores the model. Returns the facts for its card, and its `own_features`."""
    if _needs_what_is_missing(loaded, options):
        fix = "Check its files, and its config.json."
        if all("pooler" in name for name in loaded.missing):
            fix = "Leave out pooled."
        raise StudyError(f"{options.name} lacks the weights {listed(loaded.missing)}. {fix}")
    left_over = _not_of_a_head(loaded, options)
    if left_over:
        raise StudyError(
            f"{options.name} has the unexpected weights {listed(left_over)}. Check that its "
            "config.json belongs to them."
        )
    features = own_features(loaded, options)
    with quietly():
        loaded.model.save_pretrained(folder / PUBLIC_MODEL)
    facts = {
        "kind": "huggingface",
        "image_size": loaded.size,
        "public_frames": loaded.frames,
        "pooled": bool(options.pooled),
        "revision": fetched_commit(options.name, options.revision),
        **loaded.standardisation._asdict(),
    }
    return facts, features


@torch.no_grad()
def own_features(loaded: Loaded, options: ImageModelOptions) -> Tensor:
    """Returns the model's features [1, D] of `sample_frames`, to compare ours with.

    At its own size, the model is run without any of the options that `Pooled.run` adds.
    """
    network = Pooled(loaded.model, bool(options.pooled))
    pixels = loaded.standardisation(sample_frames(loaded.size, loaded.frames))
    if loaded.frames:
        pixels = pixels[None]
    own_size = getattr(network.model.config, "image_size", None)
    try:
        if own_size in (loaded.size, [loaded.size] * 2, (loaded.size,) * 2):
            with torch.random.fork_rng(devices=[]):  # An MAE shuffles its patches.
                return network.feature(network.model(**{network.input_name: pixels}))
        return network(pixels)
    except Exception as error:  # Any model can be named, and each fails in its own way.
        raise StudyError(
            f"{options.name} is a {type(loaded.model).__name__}, which cannot be run on images or "
            f"clips of {loaded.size} pixels alone: {str(error)[:200]}. Check its size, or wrap it "
            "as a plug-in."
        ) from error


def _needs_what_is_missing(loaded: Loaded, options: ImageModelOptions) -> bool:
    """Tells whether the features depend on a weight that the files lack, and zeroes such weights.

    Files often lack parts that are not run, such as a pooler or the tower for text.
    """
    weights = loaded.model.state_dict()
    drawn = [weights[name] for name in loaded.missing if weights[name].is_floating_point()]
    for weight in drawn:
        weight.fill_(torch.nan)
    is_needed = bool(drawn) and bool(own_features(loaded, options).isnan().any())
    for weight in drawn:
        weight.zero_()
    return is_needed


def _not_of_a_head(loaded: Loaded, options: ImageModelOptions) -> list[str]:
    """Returns the unexpected weights for which the class that saved them has no place either."""
    left_over = [name for name in loaded.unexpected if not _USUAL_HEADS.match(name)]
    class_name = next(iter(loaded.model.config.architectures or ()), "")
    saving_class = getattr(_library(), class_name, None)
    if not left_over or not isinstance(saving_class, type):
        return left_over
    if not issubclass(saving_class, _library().PreTrainedModel):
        return left_over
    _, report = pretrained(
        options.name, class_name, revision=options.revision, output_loading_info=True
    )
    return sorted(report["unexpected_keys"])


def _standardisation(
    options: ImageModelOptions, size: int, frames: int | None, guesses: list[str]
) -> Standardisation:
    """Returns what the model's processor does, with the mean and SD of `options` if it has them."""
    found = Standardisation()
    files = (_IMAGE_PROCESSOR, _VIDEO_PROCESSOR, _JOINT_PROCESSOR)
    if has_file(options.name, *files, revision=options.revision):
        try:
            process = _processor(options, takes_video=bool(frames))
            found = measure(process, sample_frames(size, frames), options.name)
        except (StudyError, ValueError):
            if not options.mean:  # Otherwise the user has said what is to be done.
                raise
    elif not options.mean:
        guesses.append(IMAGENET_GUESS)
    return found._replace(mean=options.mean or found.mean, std=options.std or found.std)


def _processor(options: ImageModelOptions, takes_video: bool) -> Callable[[Tensor], Tensor]:
    """Returns the model's own processor without its resizing, from uint8 [T, 3, H, W] to floats."""
    place = {"revision": options.revision, "trust_remote_code": False}
    preferred = _library().AutoImageProcessor
    fallback = _library().AutoVideoProcessor
    if takes_video and has_file(options.name, _VIDEO_PROCESSOR, revision=options.revision):
        preferred, fallback = fallback, preferred
    try:
        processor = preferred.from_pretrained(options.name, **place)
    except (OSError, ValueError):
        if not takes_video:
            raise
        processor = fallback.from_pretrained(options.name, **place)
    for step in _GEOMETRY:
        if getattr(processor, step, None):
            setattr(processor, step, False)

    def process(frames: Tensor) -> Tensor:
        inputs = processor(list(frames.permute(0, 2, 3, 1).numpy()), return_tensors="pt")
        key = "pixel_values_videos" if "pixel_values_videos" in inputs else "pixel_values"
        pixels = inputs[key]
        if pixels.ndim == 5:  # The frames were taken for a batch of one clip.
            pixels = pixels[0]
        return pixels.float()

    return process


def channels_last(features: Tensor) -> bool:
    """Tells whether a feature map of a square picture is [B, H, W, C], and not [B, C, H, W]."""
    return features.ndim == 4 and features.shape[1] == features.shape[2] != features.shape[3]


class Pooled(nn.Module):
    """Wraps a model of transformers so that it gives one vector for each image or clip.

    That is the class token where there is one, and else the mean over positions. `pixels` are
    always standardised RGB images [B, 3, H, W] or clips [B, T, 3, H, W].
    """

    def __init__(self, model: Any, own: bool = False, channels: tuple[int, ...] = RGB) -> None:
        """With `own`, the vector is the output of the model's own pooler, if it has one.

        The model gets the colours in the order `channels`.
        """
        super().__init__()
        self._channels = channels
        self.model = getattr(model, "vision_model", model)
        self.own = own
        self._argument_names = set(inspect.signature(self.model.forward).parameters)
        takes_clips = "pixel_values_videos" in self._argument_names
        self.input_name = "pixel_values_videos" if takes_clips else "pixel_values"
        if hasattr(self.model.config, "mask_ratio"):
            self.model.config.mask_ratio = 0.0  # An MAE would otherwise drop patches at random.
        self.has_class_token = any(
            name.endswith(("cls_token", "class_embedding"))
            for name, _ in self.model.named_parameters()
        )

    def run(self, pixels: Tensor, **options: Any) -> Any:
        """Returns the model's whole output. `options` go to its `forward`."""
        for switch in ("interpolate_pos_encoding", "skip_predictor"):
            if switch in self._argument_names:
                options[switch] = True
        if self.model.config.model_type == "vit_mae":  # It would otherwise shuffle its patches.
            patches = (pixels.shape[-1] // self.model.config.patch_size) ** 2
            options["noise"] = torch.arange(patches, device=pixels.device).expand(len(pixels), -1)
        if self._channels != RGB:
            pixels = torch.stack([pixels.select(-3, channel) for channel in self._channels], dim=-3)
        return self.model(**{self.input_name: pixels}, **options)

    def forward(self, pixels: Tensor) -> Tensor:
        """Returns the features [B, D]."""
        with self._last_mlp_on_the_class_token():
            return self.feature(self.run(pixels))

    @contextmanager
    def _last_mlp_on_the_class_token(self) -> Iterator[None]:
        """Spares a DINOv2 a twentieth of its work: its last MLP, on the tokens that are not read.

        In this block only the class token comes out right. Training is left alone, since a block
        that it recomputes later must do the same as before.
        """
        if self.model.config.model_type not in _DINOV2 or torch.is_grad_enabled():
            yield
            return
        mlp = self.model.encoder.layer[-1].mlp
        with mlp.register_forward_pre_hook(lambda _, inputs: inputs[0][:, :1]):
            yield

    def tokens(self, pixels: Tensor) -> Tensor:
        """Returns the last hidden state as [B, N, D]. A feature map gives a token per position."""
        features = self.run(pixels).last_hidden_state
        if channels_last(features):
            return features.flatten(1, 2)
        if features.ndim == 4:
            return features.flatten(2).mT
        return features

    def layers(self, pixels: Tensor) -> list[Tensor]:
        """Returns the features [B, D] after each block. The last entry is that of `forward`."""
        output = self.run(pixels, output_hidden_states=True)
        # The hidden states begin with the embedding, and come before the final norm.
        inner = output.hidden_states[1:-1]
        last = output.last_hidden_state
        norm = self._final_norm()
        if norm and last.ndim == 3:
            inner = [norm(state) if state.shape == last.shape else state for state in inner]
        return [*map(self._pooled, inner), self.feature(output)]

    def feature(self, output: Any) -> Tensor:
        """Returns the features [B, D] in an output of the model."""
        if self.own and getattr(output, "pooler_output", None) is not None:
            return output.pooler_output.flatten(1)
        return self._pooled(output.last_hidden_state)

    def _final_norm(self) -> nn.Module | None:
        """Returns the norm that follows the last block, if it is in one of the usual places."""
        for parent in (self.model, getattr(self.model, "encoder", None)):
            for name in ("layernorm", "norm"):
                norm = getattr(parent, name, None)
                if norm:
                    return norm
        return None

    def _pooled(self, features: Tensor) -> Tensor:
        """Returns [B, D] for a feature map, or for tokens [B, N, D]."""
        if channels_last(features):
            return features.mean(dim=(1, 2))
        if features.ndim == 4:
            return features.mean(dim=(2, 3))
        return features[:, 0] if self.has_class_token else features.mean(dim=1)
