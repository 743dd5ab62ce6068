import pytest

from support.releases import FIRST_RELEASE, SECOND_RELEASE, Release


@pytest.fixture(scope="session")
def first_release(tmp_path_factory):
    return Release(FIRST_RELEASE, tmp_path_factory.mktemp("first-release"))


@pytest.fixture(scope="session")
def second_release(tmp_path_factory):
    return Release(SECOND_RELEASE, tmp_path_factory.mktemp("second-release"))
