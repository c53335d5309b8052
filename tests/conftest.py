import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared():
    """Real clips, portraits and third-party weights, which may not be committed."""
    folder = Path(os.environ.get("RPPG_EDGE_TEST_DATA", Path(__file__).parents[2] / "shared"))
    if not (folder / "data").is_dir():
        pytest.skip("real test data is absent; set RPPG_EDGE_TEST_DATA to its folder")
    return folder


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield
