"""Eight RTSP cameras through `serve`, while one camera and then the broker are killed and restarted.

python -m benchmarks.systems.cameras FACE.mp4 [--cameras 8] [--minutes 10]     # Linux, with .ci/run's programs

The clip is encoded once, played to and fro, and then only repeated, so that serving it costs little.
"""

import argparse
import itertools
import json
import os
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import av
import cv2

from benchmarks.systems.programs import Broker, RtspServer, Service, Subscriber, descendants, eventually
from rppg_edge import open_source
from rppg_edge.sources.writer import VideoWriter

RATE_HZ = 30
OUTAGE_S = 15


def repeated(source, folder, seconds):
    with open_source(source) as frames:
        pictures = [cv2.resize(frame.to_bgr(), (640, 480)) for frame, _ in itertools.islice(frames, 30 * RATE_HZ)]
    pictures += pictures[-2:0:-1]
    camera_like = {"preset": "veryfast", "bf": "0", "g": "60"}
    once, period_s = folder / "once.mp4", len(pictures) / RATE_HZ
    with VideoWriter(once, "libx264", 16, options=camera_like) as writer:
        for index, picture in enumerate(pictures):
            writer.write(picture, index / RATE_HZ)
    print(f"640x480 H.264 at {RATE_HZ} fps and {once.stat().st_size * 8 / period_s / 1e6:.1f} Mbit/s")
    with av.open(folder / "long.mp4", "w") as new:
        for turn in range(int(seconds // period_s) + 1):
            with av.open(once) as old:
                video = new.streams[0] if turn else new.add_stream_from_template(old.streams.video[0])
                for packet in (packet for packet in old.demux(video=0) if packet.size):
                    shift = round(turn * period_s / packet.time_base)
                    packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, video
                    new.mux(packet)
    return folder / "long.mp4"


def usage(service):
    """CPU seconds, and megabytes with shared pages counted once, of all its processes."""
    cpu_s = memory_mb = 0
    for pid in (service.process.pid, *descendants(service.process.pid)):
        ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        cpu_s += sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
        memory_mb += int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0]) * 1024 / 1e6
    return cpu_s, memory_mb


def waited(what, condition):
    start_s = time.monotonic()
    eventually(condition)
    print(f"{what} after {time.monotonic() - start_s:.1f} s", flush=True)


def run(source, count, seconds, folder, stack):
    clip = repeated(source, folder, seconds + 120)
    steady, doomed, broker = RtspServer(clip), RtspServer(clip), Broker(folder)
    subscriber = Subscriber(broker)
    for end in (steady.kill, doomed.kill, broker.kill, subscriber.close):
        stack.callback(end)
    urls = {f"camera{index}": (steady if index else doomed).url for index in range(count)}
    tables = "".join(f'[cameras.{name}]\nsource = "{url}"\n' for name, url in urls.items())
    service = Service(folder, f'[mqtt]\nurl = "{broker.url}"\n{tables}')
    stack.callback(service.kill)
    waited("All cameras running", lambda: service.get("health")["status"] == "ok")
    start_s, (start_cpu_s, _), before = time.monotonic(), usage(service), service.get("health")["cameras"]

    lags_s = dict.fromkeys(urls, 0.0)

    def wait_until(share):
        while time.monotonic() < start_s + share * seconds:
            time.sleep(1)
            for name, camera in service.get("health")["cameras"].items():
                lags_s[name] = max(lags_s[name], camera["lag_s"])
        print(f"{share * seconds:4.0f} s: {usage(service)[1]:.1f} MB", flush=True)

    wait_until(0.25)
    doomed.kill()
    waited("Camera killed: down", lambda: service.camera("camera0")["state"] == "down")
    time.sleep(OUTAGE_S)
    doomed.start()
    waited("Camera restarted: running", lambda: service.camera("camera0")["state"] == "running")
    wait_until(0.6)
    broker.kill()
    time.sleep(OUTAGE_S)
    heard = len(subscriber.messages)
    broker.start()
    waited("Broker restarted: readings", lambda: len(subscriber.messages) > heard + count)
    wait_until(1)

    health, elapsed_s = service.get("health"), time.monotonic() - start_s
    print(f"{(usage(service)[0] - start_cpu_s) / elapsed_s:.2f} cores over {elapsed_s:.0f} s; MQTT: {health['mqtt']}")
    print("camera   frames a second  dropped  worst lag (s)  restarts  readings heard")
    for name, camera in health["cameras"].items():
        rate_hz = (camera["frames"] - before[name]["frames"]) / elapsed_s
        statuses = json.dumps(Counter(reading["status"] for reading in subscriber.readings(name)))
        counts = f"{camera['dropped_frames']:7}  {lags_s[name]:13.2f}  {camera['restarts']:8}"
        print(f"{name}  {rate_hz:15.2f}  {counts}  {statuses}")
    service.kill()
    waited("Service killed: offline", lambda: subscriber.availability()[-1] == "offline")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("--cameras", type=int, default=8)
    parser.add_argument("--minutes", type=float, default=10)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        run(arguments.source, arguments.cameras, 60 * arguments.minutes, Path(scratch), stack)
