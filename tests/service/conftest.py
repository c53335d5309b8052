import os

import pytest

from tests.service import rig


@pytest.fixture
def broker(tmp_path):
    """Starts a broker with the given settings."""
    if not rig.MOSQUITTO and not os.environ.get("CI"):
        pytest.skip("mosquitto is not installed")
    started = []
    yield lambda *settings: started.append(rig.Broker(tmp_path, *settings)) or started[-1]
    for each in started:
        each.kill()


@pytest.fixture
def serve(tmp_path):
    started = []
    yield lambda toml, **environment: started.append(rig.Service(tmp_path, toml, **environment)) or started[-1]
    for each in started:
        each.kill()
