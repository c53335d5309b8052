import random
import re
from pathlib import Path

import pytest

from rppg_edge.service.config import ConfigError, read_config
from rppg_edge.service.server import Service
from tests.io.tools import run

DOOR = '[cameras.door]\nsource = "door.mp4"\n'


def read(tmp_path, toml, **environment):
    (tmp_path / "cameras.toml").write_bytes(toml if isinstance(toml, bytes) else toml.encode())
    return read_config(tmp_path / "cameras.toml", environment)


def test_defaults_are_loopback_and_no_broker(tmp_path):
    config = read(tmp_path, DOOR)
    assert (config.http.host, config.http.port, config.mqtt) == ("127.0.0.1", 8643, None)


def test_a_file_saved_on_windows_is_the_same(tmp_path):
    toml = DOOR + "max-faces = 2\n"
    config = read(tmp_path, toml.replace("\n", "\r\n").encode("utf-8-sig"))
    assert config == read(tmp_path, toml.replace("-", "_"))
    assert config.cameras["door"].max_faces == 2


def test_the_documented_file_is_valid(tmp_path):
    toml = re.search(r"```toml\n(.*?)```", (Path(__file__).parents[2] / "docs/service.md").read_text(), re.S)[1]
    assert len(read(tmp_path, toml, DOOR_PASSWORD="a", MQTT_PASSWORD="b").cameras) == 2


def test_secrets_come_from_the_environment_and_are_hidden(tmp_path):
    toml = '[http]\ntoken = "${T}"\n[cameras.door]\nsource = "rtsp://admin:${P}@127.0.0.1/${WHERE}"'
    config = read(tmp_path, toml, T="sesame", P="a/b#c@d", WHERE="live/4711")
    assert (config.http.token, config.cameras["door"].source) == (
        "sesame",
        "rtsp://admin:a%2Fb%23c%40d@127.0.0.1/live/4711",
    )
    assert config.hide("a/b#c@d a%2Fb%23c%40d live/4711 sesame") == "*** *** *** ***"
    assert not re.search("sesame|4711", repr(config))


@pytest.mark.parametrize(
    ("toml", "named"),
    [
        ("", "cameras"),
        ("[camera.door]", "camera: .*did you mean cameras"),
        ('[[cameras]]\nsource = "a"', "cameras"),
        ('[cameras]\ndoor = "rtsp://a:hunter2@127.0.0.1"', "cameras.door: it must be a table"),
        ("[cameras.door]", "cameras.door.source: it is missing"),
        ('[cameras."a/b"]\nsource = "a"', "a/b"),
        (DOOR + 'modle = "pos"', "cameras.door.modle: .*did you mean model"),
        (DOOR + "max_faces = 0", "cameras.door.max_faces"),
        (DOOR + "max_faces = true", "cameras.door.max_faces"),
        (DOOR + "max_faces = 1\nmax-faces = 2", "cameras.door: .*twice"),
        (DOOR + "fps = nan", "cameras.door.fps"),
        (DOOR + "region = [0, 0, 640, 480]", "cameras.door.region: .*shares"),
        (DOOR + '[mqtt]\nurl = "mqtt://127.0.0.1"\nclient_id = ""', "mqtt.client_id"),
        (DOOR + 'model = "${UNSET}"', "cameras.door.model: .*UNSET"),
        (DOOR + '[http]\nport = "80"', "http.port"),
        (DOOR + '[http]\ntoken = "hunter2 "', "http.token"),
        (DOOR + '[mqtt]\npassword = "hunter2"', "mqtt.url"),
        (DOOR + '[mqtt]\nurl = "mqtt://127.0.0.1"\ntopic_prefix = "a/#"', "mqtt.topic_prefix"),
        (DOOR + "[mqtt]\npassword = hunter2", "line 4"),
        (DOOR.encode("utf-16"), "UTF-8"),
        pytest.param("#" * 2_000_000, "1 MiB", id="huge"),
    ],
)
def test_a_mistake_is_named(tmp_path, toml, named):
    with pytest.raises(ConfigError, match=named) as refusal:
        read(tmp_path, toml)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("toml", "named"),
    [
        (DOOR + 'model = "heavy"', "cameras.door.model"),
        (DOOR + 'backend = "gpu"', "cameras.door.backend"),
        (DOOR + 'detector = "best"', "cameras.door.detector"),
        ('[cameras.door]\nsource = "ftp://a:hunter2@127.0.0.1/"', "cameras.door.source"),
        ("[cameras.door]\nsource = 7\nfps = 30", "cameras.door.fps"),
        ('[cameras.door]\nsource = "/dev/video77"\nfps = 30', "cameras.door.fps"),
        ('[cameras.door]\nsource = "rtsp://a:hunter2@127.0.0.1/"\nverify_tls = false', "cameras.door.verify_tls"),
        ('[cameras.door]\nsource = "rtsps://a:hunter2@127.0.0.1/"\nca_file = "none.pem"', "cameras.door.ca_file"),
        ('host = "0.0.0.0"\n' + DOOR, "http.token"),
        (DOOR + '[mqtt]\nurl = "http://a:hunter2@127.0.0.1"', "mqtt.url"),
        (DOOR + '[mqtt]\nurl = "mqtt://a:hunter2/@127.0.0.1"', "mqtt.url"),
        (DOOR + '[mqtt]\nurl = "mqtt://127.0.0.1"\npassword = "hunter2"', "mqtt.username"),
        (DOOR + '[mqtt]\nurl = "mqtt://127.0.0.1"\nca_file = "ca.pem"', "mqtt.ca_file: .*mqtts"),
        (DOOR + '[mqtt]\nurl = "mqtts://127.0.0.1"\nca_file = "cameras.toml"', "mqtt.ca_file"),
        (DOOR + '[mqtt]\nurl = "mqtts://127.0.0.1"\ncert_file = "none.pem"', "mqtt.cert_file"),
    ],
)
def test_a_setting_that_could_never_work_is_named_before_the_start(tmp_path, toml, named):
    with pytest.raises(ConfigError, match=named) as refusal:
        Service(read(tmp_path, "[http]\nport = 0\n" + toml))
    assert "hunter2" not in str(refusal.value)


def test_the_command_gives_one_line_and_status_2(tmp_path):
    (tmp_path / "cameras.toml").write_text(DOOR + "fsp = 30")
    result = run("serve", tmp_path / "cameras.toml")
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "cameras.toml: cameras.door.fsp" in result.stderr


def test_any_value_under_any_key_is_taken_or_named(tmp_path):
    values = ["0", "-1", "2.5", "inf", "true", '""', '"x"', '"\\u0000"', "[]", "{}", "{a = 1}", "1979-05-27", '"${"']
    keys = ["http", "mqtt", "cameras", "http.port", "http.token", "mqtt.url", "mqtt.topic_prefix", "cameras.b"]
    keys += [f"cameras.a.{key}" for key in ("model", "max_faces", "fps", "loop", "region", "source.x")]
    dice, taken = random.Random(0), 0
    for _ in range(300):
        lines = ['cameras.a.source = "a"', *(f"{key} = {dice.choice(values)}" for key in dice.sample(keys, 1))]
        try:
            taken += bool(read(tmp_path, "\n".join(lines)))
        except ConfigError as error:
            assert re.match(r"(http|mqtt|cameras)[.:]|it is not valid TOML", str(error))
    assert 0 < taken < 100
