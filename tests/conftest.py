import os
from pathlib import Path

import pytest

# Idle thread pools spin by default, and would take the cores from other workers. Their sizes stay as users have them.
os.environ |= {
    "OMP_WAIT_POLICY": "PASSIVE",
    "OPENBLAS_THREAD_TIMEOUT": "4",
    "OPENCV_THREAD_POOL_ACTIVE_WAIT_MAIN": "0",
    "OPENCV_THREAD_POOL_ACTIVE_WAIT_WORKER": "0",
}


@pytest.fixture(scope="session")
def shared():
    """Real clips, portraits and third-party weights, which may not be committed."""
    folder = Path(os.environ.get("RPPG_EDGE_TEST_DATA", Path(__file__).parents[2] / "shared"))
    if not (folder / "data").is_dir():
        pytest.skip("real test data is absent; set RPPG_EDGE_TEST_DATA to its folder")
    return folder


@pytest.fixture(scope="session", autouse=True)
def deprecations_are_errors_in_commands():
    """As pyproject.toml has it for this process. The variable takes no patterns, so it lists the modules."""
    root = Path(__file__).parents[1]
    modules = (".".join(path.relative_to(root).with_suffix("").parts) for path in root.glob("rppg_edge/**/*.py"))
    filters = (f"error::DeprecationWarning:{module.removesuffix('.__init__')}" for module in modules)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONWARNINGS", ",".join(filters))
        yield


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield
