"""Small sets in each dataset's layout. Every face beats at RATE_BPM in true time, whatever its file's header says."""

import json
from functools import cache

import cv2
import h5py
import numpy as np
from scipy.io import savemat

from rppg_edge.painting import Person, painted_scene, pulse_wave
from rppg_edge.sources.writer import VideoWriter

RATE_BPM = 75
SECONDS = 8
WIDTH, HEIGHT, FACE_PX = 128, 112, 56
BOX = ((WIDTH - FACE_PX) / 2, (HEIGHT - FACE_PX) / 2, FACE_PX, FACE_PX)


def times(rate_hz, seconds=SECONDS):
    return np.arange(round(seconds * rate_hz)) / rate_hz


def wave(time_s, rate_bpm=RATE_BPM):
    return pulse_wave(np.asarray(time_s) * rate_bpm / 60)


@cache
def _painted(time_s, rate_bpm, absent_s):
    def centre(time_s):
        return None if absent_s[0] <= time_s < absent_s[1] else (WIDTH / 2, HEIGHT / 2)

    scene = painted_scene([Person(rate_bpm, centre, FACE_PX)], time_s, WIDTH, HEIGHT, noise_levels=0.7)
    return [frame for frame, _ in scene]


def frames(time_s, rate_bpm=RATE_BPM, absent_s=(0, 0)):
    return _painted(tuple(map(float, time_s)), rate_bpm, absent_s)


def write_video(path, time_s, header_hz=None, **scene):
    """With `header_hz` the file claims that even rate, instead of holding the true times."""
    path.parent.mkdir(parents=True, exist_ok=True)
    codec = "rawvideo" if path.suffix == ".avi" else "libx264rgb"
    options = {"preset": "ultrafast"} if codec == "libx264rgb" else {}
    with VideoWriter(path, codec, crf=0, frame_rate_hz=header_hz or 30, options=options) as writer:
        for index, frame in enumerate(frames(time_s, **scene)):
            writer.write(frame, index / header_hz if header_hz else time_s[index])
    return path


def write_lines(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes("".join(f"{line}\r\n" for line in lines).encode())


def write_table(path, **columns):
    write_lines(path, [",".join(columns), *(",".join(map(str, row)) for row in zip(*columns.values(), strict=True))])


def write_plain(folder, name, rate_bpm=RATE_BPM, seconds=SECONDS, **facts):
    time_s = times(30, seconds)
    video = write_video(folder / f"{name}.mp4", time_s, rate_bpm=rate_bpm)
    if rate_bpm:
        write_table(video.with_suffix(".csv"), time_s=time_s, ppg=wave(time_s, rate_bpm))
    video.with_suffix(".json").write_text(json.dumps({"format_version": 1, "has_pulse": bool(rate_bpm), **facts}))
    return video


def ubfc_rppg(root):
    time_s = times(23) + np.random.default_rng(0).uniform(0, 0.015, len(times(23)))
    time_s -= time_s[0]
    time_s[-1] = time_s[-2]
    for subject in (9, 11, 38):
        folder = root / "DATASET_2" / f"subject{subject}"
        write_video(folder / "vid.avi", time_s, header_hz=30)
        rows = wave(time_s), np.full(len(time_s), 127 if subject == 11 else RATE_BPM), time_s
        write_lines(folder / "ground_truth.txt", ["".join(f"{value:16.7e}" for value in row) for row in rows])


def ubfc_rppg_1(root):
    for name in ("10-gt", "5-gt", "after-exercise"):
        folder = root / "DATASET_1" / name
        write_video(folder / "vid.avi", times(28.7), header_hz=28.7)
        rows = (f"{round(1000 * at)},{RATE_BPM},98,{round(2000 + 900 * wave(at))}" for at in times(62))
        write_lines(folder / "gtdump.xmp", rows)


def pure(root):
    first_ns = 1392643993642815001
    time_s = np.delete(times(30), [50, 51, 120, 121, 122])
    stamps_ns = [first_ns + round(1e9 * at) for at in time_s]
    log = {
        "/Image": [{"Timestamp": stamp} for stamp in stamps_ns],
        "/FullPackage": [
            {"Timestamp": first_ns + round(1e9 * at), "Value": {"waveform": round(50 + 60 * wave(at)), "pulseRate": 75}}
            for at in times(60, SECONDS + 1) - 0.3
        ],
    }
    pictures = [cv2.imencode(".png", frame)[1].tobytes() for frame in frames(time_s)]
    for outer, name in ((root / "01-01", "01-01"), (root, "02-03")):  # some copies omit the outer folder
        (outer / name).mkdir(parents=True)
        (outer / f"{name}.json").write_text(json.dumps(log))
        for stamp, picture in zip(stamps_ns, pictures, strict=True):
            (outer / name / f"Image{stamp}.png").write_bytes(picture)


def mmse_hr(root):
    quality = [cv2.IMWRITE_JPEG_QUALITY, 100]
    pictures = [cv2.imencode(".jpg", frame, quality)[1].tobytes() for frame in frames(times(25))]
    for sequence, frames_root, labels_root in (
        ("F013/T8", "first 10 subjects 2D", "first 10 subjects Phydata released/Phydata"),
        ("M020/T10", "T10_T11_30Subjects", "T10_T11_30PhyBPHRData"),
    ):
        (root / frames_root / sequence).mkdir(parents=True)
        for index, picture in enumerate(pictures):
            (root / frames_root / sequence / f"{index}.jpg").write_bytes(picture)
        write_lines(root / labels_root / sequence / "BP_mmHg.txt", (100 + 40 * wave(times(1000))).round(4))
        write_lines(root / labels_root / sequence / "Pulse Rate_BPM.txt", [RATE_BPM] * 1000 * SECONDS)


def cohface(root):
    for session in ("2/0", "10/3", "30/1"):
        write_video(root / session / "data.avi", times(20), header_hz=20)
        (root / session / "data.mkv").write_bytes(b"must not be read")
        with h5py.File(root / session / "data.hdf5", "w") as file:
            file.update({"pulse": wave(times(256)), "respiration": np.sin(times(256)), "time": times(256)})
            file.attrs.update({"sample-rate-hz": [256], "illumination": [b"lamp"]})
    write_lines(root / "protocols/all/train.txt", ["2/0/data"])
    write_lines(root / "protocols/all/dev.txt", ["30/1/data"])
    write_lines(root / "protocols/all/test.txt", ["10/3/data"])
    write_lines(root / "README.rst", ["COHFACE"])


def vipl_hr(root):
    time_s = times(17).round(3)
    for name, sensor_hz in (
        ("p1/v1/source1", 60),
        ("p1/v1/source4", 60),
        ("p1/v1-2/source2", 50),
        ("p7/v1/source3", 60),
        ("p7/v2/source2", 60),
    ):
        folder = root / "data" / name
        write_video(folder / "video.avi", time_s, header_hz=25)
        write_lines(folder / "wave.csv", ["Wave", *np.rint(50 + 60 * wave(times(sensor_hz))).astype(int)])
        write_lines(folder / "gt_HR.csv", ["HR", 255, *[RATE_BPM] * (SECONDS - 1)])
        write_lines(folder / "gt_SpO2.csv", ["SpO2", *[97] * SECONDS])
        if not name.endswith("source2"):
            write_lines(folder / "time.txt", np.rint(1000 * time_s + 47).astype(int))
    (root / "fold").mkdir()
    for fold, subjects in enumerate(([1, 2], [3], [4], [5], [6, 7]), 1):
        savemat(root / "fold" / f"fold{fold}.mat", {f"fold{fold}": np.array([subjects], np.uint8)})


def buaa_mihr(root):
    for name, lux in (("Sub 01/lux 100.0", 100.0), ("Sub 02/Lux 6.3", 6.3), ("Sub 13/lux 10.0", 10.0)):
        write_video(root / name / f"lux{lux}_ABC.avi", times(30), header_hz=30)
        if lux == 6.3:
            write_lines(root / name / f"lux{lux}_ABC_wave.csv", np.rint(50 + 60 * wave(times(60))).astype(int))
        else:
            ppg = {"data": wave(times(59.5))[:, None], "fs": 59.5, "peaks": [[12], [60]]}
            savemat(root / name / f"ABC_{lux}_PPGData.mat", {"PPG": ppg})


def mmpd(root):
    video = np.array(frames(times(30)), np.float32)[..., ::-1] / 255
    facts = {"light": "LED-low", "motion": "Watching Videos", "skin_color": 4, "gender": "male", "glasser": "False"}
    for subject, clip in ((2, 10), (30, 0)):
        (root / f"subject{subject}").mkdir(parents=True)
        values = {"video": video, "GT_ppg": wave(times(45))[None], **facts}
        savemat(root / f"subject{subject}" / f"p{subject}_{clip}.mat", values)
