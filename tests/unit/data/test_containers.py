import pytest

from endostride.data.containers import is_cut_short

SIZE = 70_000


def matroska(start):
    content_bytes = SIZE - start - 12
    return bytes.fromhex("18538067" + "01") + content_bytes.to_bytes(7)


def asf(start):
    properties = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
    return properties + bytes(24) + SIZE.to_bytes(8, "little")


@pytest.mark.parametrize("header", [matroska, asf])
def test_a_stated_size_is_read_whole_or_not_at_all_wherever_it_lies(tmp_path, header):
    file = tmp_path / "video"
    for start in (40, *range(4040, 4100)):
        content = (bytes(start) + header(start)).ljust(SIZE)
        answers = []
        for kept in (SIZE, SIZE - 1):
            file.write_bytes(content[:kept])
            answers.append(is_cut_short(file, header.__name__))
        is_within_reach = start + len(header(start)) <= 4096
        assert answers == ([False, True] if is_within_reach else [None, None])
