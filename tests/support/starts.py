"""Small encoders that pre-training can go on from."""

from endostride.config.architectures import image_architecture
from endostride.formats.encoder import CARD, WEIGHTS, EncoderCard
from endostride.models.image_vit import seeded_image_vit
from endostride.training.checkpoints import save_tensors


def write_image_start(folder, size, patch=16, seed=0, **card):
    """A tiny image ViT with random weights, for `kind: saved`."""
    shape = image_architecture("tiny", size).model_copy(update={"size": size, "patch": patch})
    folder.mkdir()
    save_tensors(folder / WEIGHTS, seeded_image_vit(shape, seed).state_dict(), "encoder")
    EncoderCard(kind="vit", image_architecture=shape, image_size=size, seed=seed, **card).write(
        folder / CARD
    )
