"""Runs one tool inside its own environment, for peers.py: `peer_runner.py TOOL JOBS`. Prints a JSON list.

JOBS is a JSON list of ["file", path], ["push", path] and, for open-rppg, ["seconds", path].
"""

import json
import os
import sys
import time
from contextlib import redirect_stdout

import numpy as np


def cpu_s() -> float:
    """With finished children, because vitallens decodes in them."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def frames_of(path, pixel_format, costs):
    """Decodes on this thread alone, so that the cost can be left out."""
    import av
    from av.video.reformatter import VideoReformatter

    reformatter, start_s = VideoReformatter(), time.thread_time()
    with av.open(path) as container:
        container.streams.video[0].thread_count = 1
        for index, picture in enumerate(container.decode(video=0)):
            frame = reformatter.reformat(picture, format=pixel_format, threads=1).to_ndarray()
            costs["feeding_s"] += time.thread_time() - start_s
            yield frame, index / 30
            start_s = time.thread_time()


class RppgEdge:
    def file(self, path):
        from rppg_edge import measure

        return measure(path).heart_rate_bpm

    def push(self, frames):
        from rppg_edge import Monitor

        waits_s = []
        with Monitor() as monitor:
            for frame, time_s in frames("bgr24"):
                start_s = time.perf_counter()
                monitor.push(frame, time_s)
                waits_s.append(time.perf_counter() - start_s)
        return {"frames": len(waits_s), "p99_ms": 1000 * np.percentile(waits_s, 99)}


class OpenRppg:
    def __init__(self):
        import rppg

        self.model = rppg.Model()
        self.fresh_state = self.model.state

    def file(self, path):
        self.model.state = self.fresh_state
        result = self.model.process_video(path) or {}
        return float(result["hr"]) if (result.get("SQI") or 0) >= 0.5 else None  # it always answers

    def seconds(self, path):
        """(rate, quality) over the 10 s before each second, and then over the whole clip."""
        import av

        self.model.state = self.fresh_state
        whole = self.model.process_video(path)
        with av.open(path) as container:
            ends_s = range(1, int(container.duration / av.time_base) + 2)
        results = [self.model.hr(max(0, end_s - 10), end_s, return_hrv=False) for end_s in ends_s] + [whole]
        return [[float(np.nan_to_num((result or {}).get(key) or 0)) for key in ("hr", "SQI")] for result in results]

    def push(self, frames):
        """Its work happens on other threads, so the caller's wait says nothing. The rate is asked for only once."""
        with self.model:
            for frame, time_s in frames("rgb24"):
                self.model.update_frame(frame, time_s)
        self.model.hr()
        return {"frames": round(30 * time_s) + 1}


class VitalLens:
    def __init__(self):
        import vitallens

        self.client = vitallens.VitalLens(method="pos", export_to_json=False)  # its default method uploads the video

    def file(self, path):
        faces = self.client(path)
        rate_bpm = faces[0]["vitals"].get("heart_rate", {}).get("value") if faces else None
        return float(rate_bpm) if rate_bpm and np.isfinite(rate_bpm) else None


def run(tool, kind, path):
    costs = {"feeding_s": 0.0}
    start_s = cpu_s()
    if kind == "file":
        result = {"rate_bpm": tool.file(path)}
    elif kind == "seconds":
        result = {"answers": tool.seconds(path)}
    else:
        result = tool.push(lambda pixel_format: frames_of(path, pixel_format, costs))
    return result | {"cpu_s": cpu_s() - start_s - costs["feeding_s"]}


if __name__ == "__main__":
    with redirect_stdout(sys.stderr):
        tool = {"rppg-edge": RppgEdge, "open-rppg": OpenRppg, "vitallens": VitalLens}[sys.argv[1]]()
        results = [run(tool, *job) for job in json.loads(sys.argv[2])]
    print(json.dumps(results))
