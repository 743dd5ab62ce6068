"""Masked Siamese Networks: match the prototypes of a masked view to those of a whole one."""

from endostride.config.endossl import MsnSettings
from endostride.config.parts import Objective, lazily

OBJECTIVE = Objective("MSN", MsnSettings, lazily(f"{__name__}.recipe:build"), takes="image")
