"""A miniature REAL-Colon with the real one's oddities, and a stand-in for Figshare."""

import hashlib
import json
import random
import tarfile
import threading
import zipfile
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import simplejpeg

from support.videos import footage

FRAMES = 24
# Frame rate, size (one height is odd), and the frames with a box, which have a gap.
VIDEOS = {
    "001-001": (29.97, (135, 108), [4, 5, 6, 9, 10, 11]),
    "001-012": (60, (124, 95), [12, 13, 14, 15]),
    "002-003": (25, (115, 100), []),
    "002-013": (25, (115, 100), [2, 3, 18, 19, 20]),
}
BOX = (
    "<object><name>lesion</name><unique_id>{}_1</unique_id><box_id>1</box_id><bndbox>"
    "<xmin>-3.5</xmin><xmax>40.25</xmax><ymin>7</ymin><ymax>2000</ymax></bndbox></object>"
)


def section_at(frame):
    return ("outside", "insertion", "ceacum", "rectum")[frame // 6] if frame != 7 else "uncertain"


def write_sections(path, videos=VIDEOS):
    with zipfile.ZipFile(path, "w") as archive:
        for name in videos:
            rows = "".join(f"{name}_{n}.jpg,{section_at(n)}\n" for n in range(FRAMES))
            archive.writestr(f"annotations/{name}.csv", f"frame_filename,GT\n{rows}")


def write_folders(root, videos=VIDEOS):
    root.mkdir(parents=True)
    info = ["\ufeffunique_video_name,age,sex,endoscope_brand,fps,num_frames,num_lesions,bbps"]
    for seed, (name, (fps, size, boxed)) in enumerate(videos.items()):
        info.append(f"{name},60,male,Olympus,{fps},{FRAMES},{int(bool(boxed))},7")
        frames = root / f"{name}_frames"
        labels = root / (f"{name}_annotation" if name == "002-003" else f"{name}_annotations")
        frames.mkdir()
        labels.mkdir()
        for number, image in enumerate(footage(seed, FRAMES)):
            stem = f"{name}_{float(number) if name == '001-012' else number}"
            (frames / f"{stem}.jpg").write_bytes(simplejpeg.encode_jpeg(cv2.resize(image, size)))
            box = BOX.format(name) * (number in boxed)
            sides = "<size><width>{}</width><height>{}</height></size>".format(*size)
            (labels / f"{stem}.xml").write_text(f"<annotation><filename/>{sides}{box}</annotation>")
    (root / "video_info.csv").write_text("\n".join(info) + "\n")
    (root / "lesion_info.csv").write_text(
        "unique_object_id,unique_video_name,size [mm],site,histology_extended,histology_class\n"
        "001-001_1,001-001,3,caecum,tubular adenoma,AD\n"
        "002-013_1,002-013,12,Cecum,no polyp,NO POLYP\n"
    )
    return root


def write_archives(folders, root):
    root.mkdir(parents=True)
    for source in folders.iterdir():
        if source.is_file():
            (root / source.name).write_bytes(source.read_bytes())
            continue
        name = source.name.removesuffix("s") + "s"
        files = sorted(source.iterdir())
        random.Random(0).shuffle(files)
        with tarfile.open(root / f"{name}.tar.gz", "w:gz") as archive:
            for file in files:
                archive.add(file, f"{name}/{file.name}")
    return root


class Figshare(ThreadingHTTPServer):
    """Serves a folder through redirects. `faults` are used up one per file request."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.faults, self.requests = folder, [], []
        self.on_request = lambda name: None
        self.most_listed, self.closed = 1000, {}
        """`closed` gives the status with which a kind of address always answers."""
        self.url = f"http://127.0.0.1:{self.server_port}"


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, body=b"", length=None, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": length or len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        server, (_, kind, *_, name) = self.server, self.path.split("/")
        if kind in server.closed:
            return self.reply(server.closed[kind])
        if kind == "articles":
            files = [
                {
                    "id": path.name,
                    "name": path.name,
                    "size": path.stat().st_size,
                    "computed_md5": hashlib.md5(path.read_bytes()).hexdigest(),
                    "download_url": f"{server.url}/files/{path.name}",
                }
                for path in sorted(server.folder.iterdir(), reverse=True)[: server.most_listed]
            ]
            # As the API's specification has it: the article itself lists ten files at most.
            answer = files if name == "files?page_size=1000" else {"files": files[:10]}
            return self.reply(200, json.dumps(answer).encode())
        if kind in ("files", "file"):
            return self.reply(302, Location=f"{server.url}/signed/{name}")
        server.on_request(name)
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        server.requests.append((name, start))
        fault = server.faults.pop(0) if server.faults else None
        if isinstance(fault, int):
            return self.reply(fault, **{"Retry-After": 170} if fault == 429 else {})
        start = 0 if fault == "no ranges" else start
        body = (server.folder / name).read_bytes()[start:]
        sent = {"cut": body[: len(body) // 2], "nothing": b"", "garbled": body[::-1]}.get(
            fault, body
        )
        return self.reply(206 if start else 200, sent, len(body))


@contextmanager
def serving(folder):
    with Figshare(folder) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()
