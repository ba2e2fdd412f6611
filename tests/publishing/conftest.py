import pytest

from publishing.handout import build_sdist, write_handout


@pytest.fixture(scope="session")
def handout(tmp_path_factory):
    """The real zip. Building its sdist fetches setuptools, so only slow tests ask for it."""
    folder = tmp_path_factory.mktemp("dist")
    return write_handout(folder, build_sdist(folder))
