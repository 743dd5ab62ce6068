"""Names the public sets of still images: whose they are, and where they are obtained.

Each is read as the kind images is, and takes its options. None is downloaded, since their terms
have to be accepted first.
"""

from bisect import bisect_left
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Annotated, ClassVar, Literal

from endostride.config.base import AnyCase
from endostride.config.sources import KindOptions
from endostride.datasets.fingerprints import Fingerprints
from endostride.datasets.image_sheet import Described
from endostride.datasets.images import Images, ImagesOptions
from endostride.formats.dataset import Video

_IN_PRANETS_TEST_SETS = "with the test sets of PraNet, https://github.com/DengPingFan/PraNet"


class PublicImages(Images):
    """A published set of images."""

    title: ClassVar[str]
    origin: ClassVar[str]
    """Where it is obtained. It follows the word "Obtain it"."""

    def _about_absence(self) -> str:
        return (
            f"{self.title} is not at {self.options.root}. Obtain it {self.origin}, and unpack it "
            "there or set root. Or take it out of the study."
        )


class KvasirSeg(PublicImages):
    """1,000 colonoscopy images, each with the outline of its polyps."""

    title = "Kvasir-SEG"
    origin = "from https://datasets.simula.no/kvasir-seg/"
    credit = "Kvasir-SEG: Jha et al. (2020), for research and education."
    citation = "jha2020kvasir"
    methods = "They are colonoscopy images, with an outline of each polyp."


class CvcColonDb(PublicImages):
    """380 colonoscopy frames, each with the outline of its polyp."""

    title = "CVC-ColonDB"
    origin = _IN_PRANETS_TEST_SETS
    credit = "CVC-ColonDB: Bernal et al. (2012), and Tajbakhsh et al. (2016)."
    methods = "They are frames of colonoscopy videos, with an outline of each polyp."


class Etis(PublicImages):
    """196 colonoscopy frames, with the outlines of mostly small polyps."""

    title = "ETIS-Larib"
    origin = f"from https://polyp.grand-challenge.org/EtisLarib/, or {_IN_PRANETS_TEST_SETS}"
    credit = "ETIS-Larib: Silva et al. (2014)."
    methods = "They are frames of colonoscopy videos, with an outline of each polyp."


class CpChild(PublicImages):
    """Colonoscopy images of children, in folders by split and by whether they show a polyp."""

    title = "CP-CHILD"
    origin = "by the link in Wang et al., BMC Medical Imaging 20:83 (2020)"
    credit = "CP-CHILD: Wang et al., BMC Medical Imaging 20:83 (2020)."
    methods = "They are colonoscopy images of children, with and without a polyp."


_LAST_FRAMES = (
    *(25, 50, 67, 78, 103, 126, 151, 177, 199, 205, 227, 252, 277, 297, 317),
    *(342, 363, 383, 408, 428, 447, 466, 478, 503, 528, 546, 571, 591, 612),
)
"""The last frame of each of CVC-ClinicDB's 29 sequences."""
_TESTED_BY_PRANET = frozenset(
    (
        *(14, 21, 25, 31, 42, 50, 52, 61, 65, 66, 73, 80, 89, 100, 106, 119, 134, 148, 154, 163),
        *(166, 171, 179, 181, 185, 191, 205, 240, 251, 266, 279, 287, 300, 307, 349, 353, 374),
        *(381, 388, 397, 400, 404, 425, 429, 431, 442, 453, 459, 464, 474, 481, 483, 492, 526),
        *(529, 545, 555, 559, 561, 569, 571, 575),
    )
)


class ClinicDbOptions(ImagesOptions):
    """The settings of a data set of the kind cvc-clinicdb."""

    split: Annotated[Literal["sequence", "pranet"], AnyCase] = "sequence"
    """Whether a sequence stays in one split, or the frames are split as PraNet published them."""


class CvcClinicDb(PublicImages):
    """612 frames of 29 colonoscopy sequences. A sequence counts as a patient."""

    Options: ClassVar[type[KindOptions]] = ClinicDbOptions
    options: ClinicDbOptions
    title = "CVC-ClinicDB"
    origin = "from https://polyp.grand-challenge.org/CVCClinicDB/"
    credit = "CVC-ClinicDB: Bernal et al. (2015), Hospital Clinic Barcelona, for research only."
    citation = "bernal2015clinicdb"
    methods = "They are frames of colonoscopy sequences, with an outline of each polyp."

    def videos(self, fingerprints: Fingerprints) -> list[Video]:
        """Returns its images, each with its sequence as its patient, or with PraNet's split."""
        videos = super().videos(fingerprints)
        self.knows_patients = False  # One patient may have several sequences.
        return videos

    def _described(self, name: str) -> Described:
        described = super()._described(name)
        number = PurePosixPath(name).stem
        if not (number.isdecimal() and 1 <= int(number) <= _LAST_FRAMES[-1]):
            self.problems.append(
                f"{self.options.root / name} is no frame of {self.title}, whose files are named 1 "
                f"to {_LAST_FRAMES[-1]}. Set root to its folder Original, or use kind: images."
            )
            return described
        if self.options.split == "pranet":
            return described._replace(split="test" if int(number) in _TESTED_BY_PRANET else "train")
        sequence = 1 + bisect_left(_LAST_FRAMES, int(number))
        return described._replace(patient=described.patient or f"sequence {sequence}")

    def audit(self, videos: Sequence[Video]) -> list[str]:
        """Returns the caveat that PraNet's split leaks, if that split is used."""
        if self.options.split == "sequence":
            return []
        return [
            f"The published split of {self.title} leaks, since each test frame has its neighbours "
            "in training. These scores are too high, and serve only to compare with papers."
        ]
