"""Gives an objective on images the network that it begins with.

The start is a stored encoder that pre-training goes on from, in place of random weights. A card is
the record of what an encoder is and which input it takes.
"""

from endostride.config.architectures import image_architecture
from endostride.formats.encoder import EncoderCard, read_card
from endostride.models.image_vit import ImageViT, seeded_image_vit
from endostride.models.starts import image_start
from endostride.objectives import ObjectiveInputs

_USUAL_SIZE = 224


def image_network(material: ObjectiveInputs, model: str) -> tuple[ImageViT, EncoderCard]:
    """Returns the start's network, or else a new one of the size `model`, such as "small".

    The card that comes with it has its architecture, and the start's mean and SD of the pixels.
    If the material's card has no size, the network keeps that of the start.
    """
    card = material.card
    size = card.image_size
    seed = card.seed
    assert seed is not None
    if material.start:
        size = size or read_card(material.start).image_size or _USUAL_SIZE
        network, origin = image_start(material.start, size)
        card = card.model_copy(update={"mean": origin.mean, "std": origin.std})
    else:
        assert size
        network = seeded_image_vit(image_architecture(model, size), seed)
    shape = network.architecture
    return network, card.model_copy(update={"image_architecture": shape, "image_size": shape.size})
