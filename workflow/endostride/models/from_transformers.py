"""transformers' image and video models, run by transformers itself."""

import inspect
import re
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from endostride.config.sources import ImageModelOptions
from endostride.errors import StudyError
from endostride.formats.encoder import IMAGENET_MEAN, IMAGENET_STD, PUBLIC_MODEL
from endostride.formats.preprocessing import Channels, stated_normalisation
from endostride.models.bare_checkpoints import IMAGENET_GUESS
from endostride.models.hub import video_normalisation

_TASK_HEAD = re.compile(r"(\w*classifier|decoder|head|pooler)\.")


def _library() -> Any:
    try:
        import transformers
    except ImportError as error:
        raise StudyError(
            "Hugging Face models need transformers. Install it: pip install transformers"
        ) from error
    return transformers


def pretrained(name: str, **options: Any) -> Any:
    """Loads a transformers model so that it never fetches or runs code from the hub.

    Such code could come in three ways: as the classes that its config names, as a kernel for
    attention, and as the kernels that transformers swaps in when a model on a GPU starts to train.
    """
    return _library().AutoModel.from_pretrained(
        name, trust_remote_code=False, attn_implementation=None, use_kernels=False, **options
    )


def fetch_from_transformers(
    options: ImageModelOptions, folder: Path, guesses: list[str]
) -> dict[str, Any]:
    """Returns the facts for its card."""
    model, loading = pretrained(options.name, output_loading_info=True, dtype="float32")
    # Many checkpoints lack the pooler, which is only needed if it is asked for.
    if missing := sorted(k for k in loading["missing_keys"] if options.pooled or "pooler" not in k):
        fix = "; leave out pooled" if all("pooler" in key for key in missing) else ""
        raise ValueError(f"it lacks the weights {', '.join(missing[:5])}{fix}")
    if extra := sorted(key for key in loading["unexpected_keys"] if not _TASK_HEAD.match(key)):
        raise ValueError(f"it has the unexpected weights {', '.join(extra[:5])}")
    network, size = Pooled(model, bool(options.pooled)), options.size
    config = network.model.config
    frames = getattr(config, "num_frames", None)
    if hasattr(config, "frames_per_clip"):  # V-JEPA 2 takes any number.
        frames = options.frames or config.frames_per_clip
    if frames:
        size = getattr(config, "crop_size", None) or config.image_size
        if size > options.size:
            guesses.append(
                f"It takes {size} pixels. Give it that size, so that frames are stored so."
            )
    try:
        with torch.no_grad():
            network(torch.zeros(1, *[frames] if frames else [], 3, size, size))
    except Exception as error:  # Any model can be named, and each fails in its own way.
        raise StudyError(
            f"{options.name} is a {type(model).__name__}, which cannot be run on images or clips "
            f"of {size} pixels alone: {str(error)[:200]}. Check its size, or wrap it as a plug-in."
        ) from error
    model.save_pretrained(folder / PUBLIC_MODEL)
    found = video_normalisation(options.name) if frames else _image_normalisation(options.name)
    if not (found or options.mean):
        guesses.append(IMAGENET_GUESS)
    mean, std = found or (IMAGENET_MEAN, IMAGENET_STD)
    return {"mean": mean, "std": std, "image_size": size, "public_frames": frames}


def _image_normalisation(name: str) -> tuple[Channels, Channels] | None:
    """Through its processor, whose class may have defaults that the file leaves out."""
    if Path(name).is_dir() and not Path(name, "preprocessor_config.json").exists():
        return None
    processor = _library().AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
    wanted = ("image_mean", "image_std", "do_normalize", "do_rescale", "rescale_factor")
    return stated_normalisation({key: getattr(processor, key, None) for key in wanted})


class Pooled(nn.Module):
    """The class token where there is one, else the mean over positions; or the model's `own`."""

    def __init__(self, model: Any, own: bool = False) -> None:
        super().__init__()
        self.model, self._own = getattr(model, "vision_model", model), own
        self._takes = set(inspect.signature(self.model.forward).parameters)
        if hasattr(self.model.config, "mask_ratio"):
            self.model.config.mask_ratio = 0.0  # An MAE would otherwise drop patches at random.
        names = [name for name, _ in self.model.named_parameters()]
        self.has_class_token = any(n.endswith(("cls_token", "class_embedding")) for n in names)

    def _run(self, pixels: Tensor, **options: Any) -> Any:
        options |= dict.fromkeys({"interpolate_pos_encoding", "skip_predictor"} & self._takes, True)
        if "noise" in self._takes:  # An MAE would otherwise shuffle them.
            patches = (pixels.shape[-1] // self.model.config.patch_size) ** 2
            options["noise"] = torch.arange(patches, device=pixels.device).expand(len(pixels), -1)
        name = "pixel_values_videos" if "pixel_values_videos" in self._takes else "pixel_values"
        return self.model(**{name: pixels}, **options)

    def forward(self, pixels: Tensor) -> Tensor:
        return self._feature(self._run(pixels))

    def tokens(self, pixels: Tensor) -> Tensor:
        features = self._run(pixels).last_hidden_state
        return features.flatten(2).mT if features.ndim == 4 else features

    def layers(self, pixels: Tensor) -> list[Tensor]:
        output = self._run(pixels, output_hidden_states=True)
        # The hidden states begin with the embedding, and come before the final norm.
        inner, last = output.hidden_states[1:-1], output.last_hidden_state
        places = (self.model, getattr(self.model, "encoder", None))
        norms = (getattr(place, name, None) for place in places for name in ("layernorm", "norm"))
        if (norm := next(filter(None, norms), None)) and last.ndim == 3:
            inner = [norm(each) if each.shape == last.shape else each for each in inner]
        return [*map(self._pooled, inner), self._feature(output)]

    def _feature(self, output: Any) -> Tensor:
        own = getattr(output, "pooler_output", None) if self._own else None
        return self._pooled(output.last_hidden_state) if own is None else own.flatten(1)

    def _pooled(self, features: Tensor) -> Tensor:
        if features.ndim == 4:
            return features.mean(dim=(2, 3))
        return features[:, 0] if self.has_class_token else features.mean(dim=1)
