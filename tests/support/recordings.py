"""Recordings that FFmpeg's command makes."""

import subprocess

from support.videos import write_video


def ffmpeg(*arguments):
    subprocess.run(["ffmpeg", "-v", "error", "-y", *map(str, arguments)], check=True)


def late_video(path, frames, seconds):
    """A recording whose picture starts `seconds` after its sound."""
    picture = write_video(path.with_name("picture.mov"), frames, options={"bf": "0"})
    sound = ["-f", "lavfi", "-i", f"sine=d={seconds + len(frames) / 25}"]
    codec = {".mkv": "flac", ".ts": "mp2"}.get(path.suffix, "aac")
    ffmpeg(*sound, "-itsoffset", seconds, "-i", picture, "-c:v", "copy", "-c:a", codec, path)
    picture.unlink()
    return path
