"""Images and videos with a planted rectangle, which lies off the diagonal."""

import cv2
import numpy as np

from support.videos import write_video

WIDTH, HEIGHT = 96, 64


def planted(seed, present=True):
    """Returns an RGB image, the rectangle's outline, and its corners."""
    rng = np.random.default_rng(seed)
    image = cv2.resize(rng.integers(20, 110, (4, 6, 3), np.uint8), (WIDTH, HEIGHT))
    outline = np.zeros((HEIGHT, WIDTH), bool)
    x1, y1 = int(rng.integers(44, 58)), int(rng.integers(0, 8))
    x2, y2 = x1 + int(rng.integers(28, 38)), y1 + int(rng.integers(20, 26))
    if rng.random() < 0.5:  # The opposite corner, so that the mean outline does not find it.
        x1, x2, y1, y2 = WIDTH - x2, WIDTH - x1, HEIGHT - y2, HEIGHT - y1
    if present:
        image[y1:y2, x1:x2] = (250, 240, 30)
        outline[y1:y2, x1:x2] = True
    return image, outline, (x1, y1, x2, y2)


def write_image(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = pixels.astype(np.uint8) * 255 if pixels.dtype == bool else pixels[..., ::-1]
    assert cv2.imwrite(str(path), pixels)


def write_outlined_images(folder, count=36, first_seed=0):
    """Every fourth image has no finding, and the last third are the test. Two share a patient."""
    rows = ["image,patient,split,shown,area"]
    for number in range(count):
        present = number % 4 != 3
        image, outline, _ = planted(first_seed + number, present)
        write_image(folder / f"images/{number}.png", image)
        write_image(folder / f"masks/{number}.png", outline)
        split = "test" if number >= 2 * count // 3 else "train"
        patient = f"{folder.name}{number // 2}"
        rows.append(f"{number}.png,{patient},{split},{int(present)},{outline.mean():.4f}")
    (folder / "sheet.csv").write_text("\n".join(rows) + "\n")
    return {
        "kind": "images",
        "root": f"{folder}/images",
        "outlines": f"{folder}/masks",
        "sheet": f"{folder}/sheet.csv",
    }


def write_outlined_videos(folder, count=6, frames=8):
    """Each video's last two frames show no finding. Its boxes and sizes are in labels.csv."""
    folder.mkdir(exist_ok=True)
    videos = ["video,path,patient"]
    labels = ["video,frame,polyp,size_mm,x1,y1,x2,y2"]
    for number in range(count):
        images = []
        for frame in range(frames):
            present = frame < frames - 2
            image, outline, box = planted(1000 + 100 * number + frame, present)
            images.append(image)
            write_image(folder / f"masks/v{number}/{frame}.png", outline)
            cells = [1, 3 + number, *box] if present else [0, "", "", "", "", ""]
            labels.append(",".join(map(str, [f"v{number}", frame, *cells])))
        write_video(folder / f"{number}.mp4", np.stack(images))
        videos.append(f"v{number},{number}.mp4,q{number}")
    (folder / "videos.csv").write_text("\n".join(videos) + "\n")
    (folder / "labels.csv").write_text("\n".join(labels) + "\n")
    return {
        "kind": "sheet",
        "videos": f"{folder}/videos.csv",
        "labels": f"{folder}/labels.csv",
        "outlines": f"{folder}/masks",
    }
