"""A miniature Cholec80 and PolypsSet, with the real ones' oddities."""

import shutil

import cv2
import numpy as np

from endostride.formats.phase_files import CHOLEC80_PHASES
from support.videos import footage, numbered, write_video

SECONDS = 8
CHOLEC_VIDEOS = (1, 2, 41, 49)


def phase_at(video, frame):
    """It changes just after each whole second, so that a pairing that is off by one shows."""
    phase = min(6, (frame + 24) // 25)
    return CHOLEC80_PHASES[phase + (video == 2 and phase == 0)]


def write_cholec80(root, layout):
    (root / "phase_annotations").mkdir(parents=True)
    for video in CHOLEC_VIDEOS:
        name, count = f"video{video:02d}", 25 * SECONDS + 1
        lines = "".join(f"{frame}\t{phase_at(video, frame)}\n" for frame in range(count))
        (root / f"phase_annotations/{name}-phase.txt").write_text("Frame\tPhase\n" + lines)
        frames = footage(video, count, 96)[:, : 54 if video == 2 else 48].copy()
        for number, frame in enumerate(frames):
            frame[20:30] = numbered(number, 10)
        if layout == "videos":
            (root / "videos").mkdir(exist_ok=True)
            write_video(root / f"videos/{name}.mp4", frames)
            continue
        (root / "frames" / name).mkdir(parents=True)
        for second in range(SECONDS):  # One fewer than there are labels.
            cv2.imwrite(
                str(root / f"frames/{name}/{name}_{second + 1:06d}.png"),
                frames[25 * second, ..., ::-1],
            )
    return root


ORIGINS = (
    "/home/x/80_Videos_Frames/pretest/3/{}.jpg",
    "/home/x/80_Videos_Frames/posttest/3/{}.jpg",
    "D:\\data\\MICCAI2017\\train\\3\\Original\\{}.bmp",
    "/x/MICCAI2017_Test/test/3/{}.png",
    "/x/Set1_Frames/hyperplastic/hyperplastic_03_NBI/{}.bmp",
    "/x/CVC-300/3/{}.bmp",
    "/x/NBI-Frames/adenoma_03",
)
COLOURS = {"adenomatous": (200, 40, 40), "hyperplastic": (40, 200, 40)}


def write_polypsset(root):
    """Each box is filled with its class's colour. Every video has 3 boxes and 1 image without."""
    inner = root / "PolypsSet/PolypsSet"

    def write(folder, stem, video, boxed, origin="C:/elsewhere/1.jpg"):
        image, name = (
            footage(hash((video, len(folder), int(stem.split("/")[-1]))) % 2**32, 1, 96)[0],
            list(COLOURS)[video % 2],
        )
        image[30:70, 20:50] = COLOURS[name]
        box = (
            f"<object><name>{name}</name><bndbox><xmin> 20</xmin><ymin> 30</ymin><xmax> 50</xmax>"
            "<ymax>70</ymax></bndbox></object>"
        )
        files = inner / folder / f"Image/{stem}.jpg", inner / folder / f"Annotation/{stem}.xml"
        for file in files:
            file.parent.mkdir(parents=True, exist_ok=True)
            (file.parent / ".DS_Store").write_text("")
        cv2.imwrite(str(files[0]), image[..., ::-1])
        files[1].write_text(
            f"<annotation><folder>no</folder><filename>no.jpg</filename><path>{origin}</path>"
            f"{box * boxed}</annotation>"
        )
        return files

    for number, item in enumerate(np.random.default_rng(0).permutation(4 * len(ORIGINS)).tolist()):
        video, frame = divmod(item, 4)
        first_image = write(
            "train2019", str(3 * number + 1), video, frame < 3, ORIGINS[video].format(frame)
        )[0]
    for folder, videos in (("val2019", (1, 2)), ("test2019", (1, 4))):
        for video in videos:
            for frame in (1, 2, 10, 11):
                write(folder, f"{video}/{frame}", video, frame < 11)
            write(folder, f"{video}/99", video, True)[0].unlink()  # An annotation with no image.
    shutil.copy(first_image, inner / "test2019/Image/4/11.jpg")
    return root
