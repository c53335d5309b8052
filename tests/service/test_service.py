import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import closing
from datetime import datetime
from pathlib import Path
from urllib.error import HTTPError

import pytest
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.systems.programs import RtspServer, Subscriber, descendants, eventually, is_alive
from tests.io.conftest import system_gi  # noqa: F401
from tests.io.relay import Relay, certificate
from tests.io.tools import RATE_BPM, face_frames, write


def rates(readings):
    return [reading["heart_rate_bpm"] for reading in readings if reading["heart_rate_bpm"]]


def metrics(service):
    families = text_string_to_metric_families(service.text("metrics"))
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


@pytest.mark.usefixtures("system_gi")
def test_cameras_and_the_broker_come_and_go(broker, serve, clip, tmp_path, request):
    mosquitto, camera, started_s = broker(), RtspServer(clip), time.time()
    request.addfinalizer(lambda: camera.kill())
    subscriber = Subscriber(mosquitto)
    request.addfinalizer(subscriber.close)
    service = serve(
        f"""
        [mqtt]
        url = "{mosquitto.url}"
        [cameras.door]
        source = "{camera.url.replace("hunter@2", "${PASSWORD}")}"
        [cameras.'"K\u00fcche"']
        source = "late.mp4"
        loop = true
        """,
        PASSWORD="hunter@2",
    )
    kitchen = '"K\u00fcche"'

    # One camera is missing, and the other is read.
    assert "late.mp4" in eventually(lambda: service.camera(kitchen)["error"])
    (reading,) = eventually(lambda: [each for each in service.get("readings") if each["heart_rate_bpm"]])
    assert (reading["camera"], reading["heart_rate_bpm"]) == ("door", pytest.approx(RATE_BPM, abs=2))
    assert started_s < reading["unix_time_s"] <= time.time() + 0.001
    assert datetime.fromisoformat(reading["time"]).timestamp() == pytest.approx(reading["unix_time_s"], abs=0.002)
    assert eventually(lambda: rates(subscriber.readings("door")))[-1] == pytest.approx(RATE_BPM, abs=2)
    assert service.get("health")["status"] == "degraded"
    assert metrics(service)["rppg_edge_camera_up", kitchen] == 0
    assert metrics(service)["rppg_edge_readings_total", "door", "ok"] >= 1

    # The missing one arrives. The other dies, and its face is no longer listed.
    shutil.copy(clip, tmp_path / "arriving.mp4").rename(tmp_path / "late.mp4")
    camera.kill()
    eventually(lambda: {each["camera"] for each in service.get("readings")} == {kitchen})
    eventually(lambda: service.camera("door")["state"] == "down")
    eventually(lambda: subscriber.readings("door")[-1]["status"] == "no_face")

    # Measuring goes on without the broker.
    mosquitto.kill()
    eventually(lambda: metrics(service)["rppg_edge_mqtt_connected",] == 0)
    camera.start()
    eventually(lambda: "door" in {each["camera"] for each in service.get("readings")})
    subscriber.messages.clear()
    mosquitto.start()
    eventually(lambda: subscriber.readings("door") and subscriber.availability() == ["online"])

    said = (
        service.log() + service.text("health") + service.text("metrics") + str([m.payload for m in subscriber.messages])
    )
    assert "hunter" not in said

    family = descendants(service.process.pid)
    service.kill()
    eventually(lambda: subscriber.availability()[-1] == "offline")
    eventually(lambda: not any(map(is_alive, family)))
    with closing(Subscriber(mosquitto)) as late:
        eventually(late.availability)
    assert [(message.topic, message.payload) for message in late.messages] == [("rppg-edge/available", b"offline")]


def test_a_crashed_process_is_replaced_and_sigterm_says_goodbye(broker, serve, clip):
    mosquitto = broker()
    service = serve(f'[mqtt]\nurl = "{mosquitto.url}"\n[cameras.door]\nsource = "{clip}"\nloop = true')
    before = eventually(lambda: service.get("readings"))[0]
    frames = service.camera("door")["frames"]
    (worker,) = service.workers()
    os.kill(worker, signal.SIGKILL)
    eventually(lambda: service.camera("door")["restarts"] == 1)
    assert eventually(lambda: service.get("readings"))[0]["face_id"] > before["face_id"]
    eventually(lambda: service.camera("door")["frames"] > frames)

    with closing(Subscriber(mosquitto)) as subscriber:
        eventually(subscriber.availability)
        service.process.terminate()
        assert service.process.wait(120) == 0
        eventually(lambda: subscriber.availability() == ["online", "offline"])
    assert "Traceback" not in service.log()


def test_a_file_plays_at_its_own_speed_and_ends(serve, clip):
    started_s = time.monotonic()
    service = serve(f'[cameras.door]\nsource = "{clip}"\nduration = 3')
    eventually(lambda: service.camera("door")["state"] == "ended")
    assert time.monotonic() - started_s > 2.9
    assert (service.camera("door")["frames"], service.get("readings")) == (45, [])
    assert service.get("health")["status"] == "ok"
    with pytest.raises(HTTPError, match="404"):  # pictures are off
        service.text("picture?camera=door")
    for headers in ({"Host": "other.example"}, {"Origin": "http://other.example"}):
        with pytest.raises(HTTPError, match="403"):
            service.text("readings", **headers)


def test_a_token_guards_every_path(serve):
    service = serve('token = "${TOKEN}"\n[cameras.door]\nsource = "none.mp4"', TOKEN="sesame")
    for path in ("readings", "health", "metrics", "overview", "picture?camera=door", "readings?token=sesame"):
        for wrong in ("", "Bearer", "Bearer sesam", "Basic sesame", "Bearer s\xe9same"):
            with pytest.raises(HTTPError, match="401"):
                service.text(path, Authorization=wrong)
    for path in ("readings", "health", "metrics"):
        assert service.text(path, Authorization="Bearer sesame", Host="proxy.example")
    assert "sesame" not in service.log()


@pytest.mark.usefixtures("system_gi")
def test_a_camera_s_certificate_clock_and_picture_are_each_held_to_account(broker, serve, clip, tmp_path, ending):
    ending.callback((camera := RtspServer(clip)).kill)
    secure = ending.enter_context(Relay(camera, pem=certificate(tmp_path, "camera"))).url
    live = list(face_frames(1, frame_rate_hz=15))
    write(tmp_path / "frozen.mp4", [*live, *((live[-1][0], index / 15) for index in range(15, 30 * 15))])
    heard = ending.enter_context(closing(Subscriber(mosquitto := broker())))
    service = serve(
        f"""
        [mqtt]
        url = "{mosquitto.url}"
        [cameras]
        stranger = {{ source = "{secure}" }}
        trusted = {{ source = "{secure}", ca_file = "camera.pem" }}
        unverified = {{ source = "{secure}", verify_tls = false }}
        frozen = {{ source = "frozen.mp4", loop = true }}
        """,
        # The verdict is given, because a busy machine would rightly put it off.
        patch="""
        from rppg_edge.sources import clock_watch

        clock_watch.ClockWatch.add = lambda self, *_: setattr(self, "fault", clock_watch.WrongClock(0.7, 15))
        """,
    )
    eventually(lambda: heard.readings("trusted") and heard.readings("unverified"))
    eventually(lambda: "certificate" in str(service.camera("stranger")["error"]))
    assert service.camera("stranger")["frames"] == 0

    def state_once_faulty(name, fault):
        eventually(lambda: service.camera(name)["fault"] == fault)
        assert any(reason.startswith(name) for reason in service.get("health")["reasons"])
        assert metrics(service)["rppg_edge_camera_fault", name] == 1
        eventually(lambda: fault in {reading["status"] for reading in heard.readings(name)})
        return eventually(lambda: [each for each in heard.records(f"{name}/state") if each["status"] == fault])[-1]

    assert state_once_faulty("trusted", "wrong_clock")["heart_rate_bpm"] is None
    assert state_once_faulty("frozen", "frozen_picture")["present"] is None


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_accepts_the_unit(tmp_path):
    unit = (Path(__file__).parents[2] / "examples" / "rppg-edge.service").read_text()
    (tmp_path / "rppg-edge.service").write_text(unit.replace("/opt/rppg-edge/bin/rppg-edge", sys.executable))
    result = subprocess.run(
        ["systemd-analyze", "verify", tmp_path / "rppg-edge.service"], capture_output=True, text=True
    )
    assert result.returncode == 0
    assert "rppg-edge.service" not in result.stderr
