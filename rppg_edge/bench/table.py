"""A benchmark's report as text and as a plot."""

from typing import Any

from rppg_edge.outputs.plots import bar_plot

_RANKS = ("p50", "p95", "p99")


def title(report: dict[str, Any]) -> str:
    model = report["model"] + (" (RANDOM WEIGHTS)" if report["random_weights"] else "")
    faces = f"{report['faces']} x {report['face_px']} px face" if report["faces"] else "no face"
    scene = f"{report['width']}x{report['height']} {report['input']}, {faces}"
    cameras = f"{report['cameras']} x " if "cameras" in report else ""
    return f"{model}, {report['precision']} on {report['backend']}; {cameras}{scene}"


def as_text(report: dict[str, Any]) -> str:
    lines = [title(report), "", f"{'ms':<12}{'calls':>7}" + "".join(f"{name:>10}" for name in (*_RANKS, "a frame"))]
    for name, stage in report["stages"].items():
        figures = f"{'-':>7}"
        if stage:
            keys = (*(f"{rank}_ms" for rank in _RANKS), "ms_per_frame")
            figures = f"{stage['calls']:>7}" + "".join(f"{stage[key]:>10.3f}" for key in keys)
            figures += "  part of engine" if name == "transfer" else ""
        lines.append(f"{name.replace('_', ' '):<12}{figures}")

    live, memory_mb = report["live"], report["peak_memory_mb"]
    machine = report["machine"]
    facts = {
        "Speed": f"{report['frames_per_s']:.{1 if report['frames_per_s'] < 100 else 0}f} frames/s, "
        f"{report['cpu_ms_per_frame']:.2f} ms of CPU a frame",
        **_streams(report),
        "Frame to pulse": _ranks(report["pulse_delay"]),
        "At 30 fps": f"{live['cpu_ms_per_frame']:.2f} ms of CPU a frame, "
        f"and {live['idle_cpu_ms_per_frame']:.2f} ms between frames",
        "Power at 30 fps": ", ".join(f"{name} {watts:.1f} W" for name, watts in live["power_w"].items())
        or "not reported by this device",
        "Start-up": f"{report['start_up_s']:.2f} s",
        "Peak memory": f"{memory_mb:.0f} MB" if memory_mb else "not reported by this system",
        "Work done": f"{report['faces_tracked']:.1f} of {report['faces']} faces tracked; "
        f"{report['readings_with_rate']} of {report['readings']} readings had a rate",
        "Machine": ", ".join(str(machine[key]) for key in ("board", "cpu", "gpu", "system") if machine[key]),
        "Versions": ", ".join(f"{name} {version}" for name, version in machine["versions"].items()),
    }
    return "\n".join([*lines, "", *(f"{name:<18}{fact}" for name, fact in facts.items())])


def _streams(report: dict[str, Any]) -> dict[str, str]:
    if "cameras" not in report:
        return {"Streams": f"{report['streams_at_30_fps']} at 30 fps, served in turn by one caller"}
    engines = "one shared engine" if report["shared_engine"] else "an engine each"
    return {
        "Cameras": f"{report['cameras_kept_up']} of {report['cameras']} kept up with 30 fps, on {engines}",
        "Streams": f"{report['streams_at_30_fps']} at 30 fps with no margin, going by that speed",
        "Frame to reading": _ranks(report["frame_to_reading"]),
    }


def _ranks(delay: dict[str, float] | None) -> str:
    return ", ".join(f"{rank} {delay[f'{rank}_ms']:.0f} ms" for rank in _RANKS) if delay else "-"


def as_svg(report: dict[str, Any]) -> str:
    stages = {name.replace("_", " "): stage for name, stage in report["stages"].items() if stage}
    series = {rank: [stage[f"{rank}_ms"] for stage in stages.values()] for rank in _RANKS}
    return bar_plot(list(stages), series, f"ms a call: {title(report)}")
