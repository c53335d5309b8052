import os

import pytest

from benchmarks.systems import programs


@pytest.fixture
def broker(tmp_path):
    """Starts a broker with the given settings."""
    if not programs.MOSQUITTO and not os.environ.get("CI"):
        pytest.skip("mosquitto is not installed")
    started = []
    yield lambda *settings: started.append(programs.Broker(tmp_path, *settings)) or started[-1]
    for each in started:
        each.kill()


@pytest.fixture
def serve(tmp_path):
    started = []
    yield lambda toml, **environment: started.append(programs.Service(tmp_path, toml, **environment)) or started[-1]
    for each in started:
        each.kill()
