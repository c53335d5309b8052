"""An RTSP camera, Debian's broker, a subscriber and the service, all on loopback. The tests use them too."""

import getpass
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

SYSTEM_PYTHON = "/usr/bin/python3"  # the one that has the distribution's GStreamer bindings
MOSQUITTO = shutil.which("mosquitto") or shutil.which("/usr/sbin/mosquitto")


def eventually(condition, patience_s=120):
    """The first true value. The patience is only there to end a failing test."""
    deadline_s = time.monotonic() + patience_s
    while not (value := condition()):
        assert time.monotonic() < deadline_s, "it never happened"
        time.sleep(0.1)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def descendants(pid):
    children = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            children += map(int, listing.read_text().split())
    return [found for child in children for found in (child, *descendants(child))]


def is_alive(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


class RtspServer:
    """GStreamer's own server on loopback, playing a clip in real time to those who know the password."""

    def __init__(self, clip):
        self.clip, self.port = clip, 0
        self.start()

    def start(self):
        script = Path(__file__).with_name("rtsp_server.py")
        arguments = [SYSTEM_PYTHON, script, self.clip, str(self.port), "admin", "hunter@2"]
        self.process = subprocess.Popen(arguments, stdout=subprocess.PIPE)
        self.port = int(self.process.stdout.readline())
        self.url = f"rtsp://admin:hunter@2@127.0.0.1:{self.port}/camera"

    def kill(self):
        self.process.kill()
        self.process.communicate()


class Broker:
    """It keeps nothing over a restart. `settings` are lines for its listener."""

    def __init__(self, folder, *settings):
        self.port, self._file = free_port(), folder / "mosquitto.conf"
        lines = [f"user {getpass.getuser()}", "log_dest none", f"listener {self.port} 127.0.0.1"]
        self._file.write_text("\n".join([*lines, *(settings or ["allow_anonymous true"]), ""]))
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.start()

    def start(self):
        self.process = subprocess.Popen([MOSQUITTO, "-c", self._file])
        eventually(self._listens)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _listens(self):
        assert self.process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


class Subscriber:
    def __init__(self, broker):
        from paho.mqtt.client import CallbackAPIVersion, Client  # the camera is also used where there is no MQTT

        self.messages = []
        self.client = Client(CallbackAPIVersion.VERSION2)
        self.client.on_connect = lambda client, *_: client.subscribe("#")
        self.client.on_message = lambda _, __, message: self.messages.append(message)
        self.client.reconnect_delay_set(1, 1)
        self.client.connect("127.0.0.1", broker.port)
        self.client.loop_start()

    def availability(self):
        return [message.payload.decode() for message in self.messages if message.topic == "rppg-edge/available"]

    def records(self, topic):
        return [json.loads(message.payload) for message in self.messages if message.topic == f"rppg-edge/{topic}"]

    def readings(self, camera):
        return self.records(f"{camera}/readings")

    def close(self):
        self.client.disconnect()
        self.client.loop_stop()


class Service:
    """`rppg-edge serve` on a free port."""

    def __init__(self, folder, toml, **environment):
        (folder / "cameras.toml").write_text(f"[http]\nport = 0\n{toml}")
        self._log = folder / "log.txt"
        with self._log.open("w") as log:
            command = [sys.executable, "-m", "rppg_edge", "serve", folder / "cameras.toml"]
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | environment)
        eventually(lambda: "http://" in self.log() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log()
        self.url = re.search(r"http://\S+", self.log())[0]
        self.headers = {}

    def log(self):
        return self._log.read_text()

    def text(self, path, **headers):
        request = Request(self.url + path, headers=self.headers | headers)
        with build_opener(ProxyHandler({})).open(request, timeout=60) as response:
            return response.read().decode()

    def get(self, path):
        return json.loads(self.text(path))

    def camera(self, name):
        return self.get("health")["cameras"][name]

    def workers(self):
        """The cameras' and engines' processes, which are forked by a child of the service."""
        return [pid for child in descendants(self.process.pid) for pid in descendants(child)]

    def kill(self):
        self.process.kill()
        self.process.wait()
