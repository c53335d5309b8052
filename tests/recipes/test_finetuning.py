import copy
from dataclasses import replace

import numpy as np
import pytest
import torch

from rppg_edge.errors import InputError
from rppg_edge.vitals.spectrum import estimate_rate_bpm, snr_db
from rppg_training.checkpoints import load_checkpoint
from rppg_training.datasets.labels import Labels, Signal
from rppg_training.evaluation import predict_pulse, score_network
from rppg_training.networks.tda_phys import TdaPhys, TdaPhysConfig
from rppg_training.networks.up_phys import UpPhys, UpPhysConfig
from rppg_training.recipes.finetuning.comparison import Comparison, Scores, compare
from rppg_training.recipes.finetuning.labelled import labelled_pulse
from rppg_training.recipes.finetuning.run import finetune
from rppg_training.recipes.finetuning.segments import cut_segments, frames_of, photograph, seen_pulse, split_footage
from rppg_training.recipes.loop import RunOptions
from rppg_training.recipes.up_phys import weights_digest
from tests.recipes.footage import BLOOD_RGB, cache_frames, face_video, face_videos

# Red sees more green than green does.
CROSSTALK = np.array([[0.335, 0.665, 0], [0.57, 0.335, 0.095], [0.095, 0.38, 0.525]])


def banded(frames, rng):
    return frames @ CROSSTALK.T + rng.normal(0, 0.3, (*frames.shape[:2], 1, 1)) * (-0.6, 1, -0.2)


@pytest.fixture(scope="module")
def lite():
    return load_checkpoint("lite")


@pytest.fixture
def output(tmp_path):
    return tmp_path / "tuned.safetensors"


def blank(folder, name, seconds, **facts):
    return cache_frames(folder / str(name), np.zeros((30 * seconds, 1, 1, 3)), **facts)


def frames_in(recordings):
    return {(each.name, each.first_frame + index) for each in recordings for index in range(len(each))}


@pytest.mark.parametrize(
    ("seconds", "subjects", "held_out"),
    [
        ([20] * 10, "aabbccddee", "2 videos"),
        ([20] * 6, "aaaaaa", "the last part of 6 videos"),
        ([60, 8], "ab", "the last part of 1 video"),
        ([12], "a", "the last part of 1 video"),
        ([7, 9], "ab", "1 video"),
        ([7, 7, 11], "aaa", "1 video"),
    ],
)
def test_held_out_footage_is_never_trained_on(tmp_path, seconds, subjects, held_out):
    videos = [blank(tmp_path, name, length, subject=subjects[name]) for name, length in enumerate(seconds)]
    split = split_footage(videos, seed=0)
    training, held = (cut_segments(side, split.segment_frames, 100) for side in (split.training, split.held_out))
    assert split.description == held_out
    assert training
    assert held
    assert not frames_in(training) & frames_in(held)


def test_too_little_footage_to_check_on_is_refused(tmp_path):
    with pytest.raises(InputError, match="record more"):
        split_footage([blank(tmp_path, 0, 11)], seed=0)


@pytest.mark.parametrize("rate_bpm", [50, 130])
def test_the_pulse_is_found_measured_and_lifted_out(tmp_path, lite, rate_bpm):
    video = face_video(tmp_path, 0, rate_bpm, 10, 24)
    seen, frames = seen_pulse(lite, video, calibrated=True), frames_of(video)

    def strength(clip):
        return abs(np.cov(clip[:, 9:15, 6:18, 1].mean((1, 2)), video.ppg)[0, 1])

    colour = seen.signature[1].numpy()
    assert np.corrcoef(seen.cleaned, video.ppg)[0, 1] > 0.9
    assert colour / colour[1] == pytest.approx(BLOOD_RGB / BLOOD_RGB[1], abs=0.06)
    assert strength(seen.without_pulse()) < 0.1 * strength(frames)
    repainted = seen.painted_on(seen.without_pulse(), seen.cleaned)
    assert np.corrcoef(*(clip[:, 9:15, 6:18, 1].mean((1, 2)) for clip in (repainted, frames)))[0, 1] > 0.9
    assert strength(repainted) == pytest.approx(strength(frames), rel=0.25)
    for clip in (seen.without_pulse(), still := photograph(frames, torch.Generator().manual_seed(0))):
        assert clip[:, 0].std(0).mean() == pytest.approx(0.3, rel=0.15)  # the camera's noise stays
    assert snr_db(still[..., 1].mean((1, 2)).numpy(), 30, rate_bpm) < -2


BEFORE = Scores(snr_db=3, painted_snr_db=4, pulse_level=0.6, pulse_free_level=0.1, pulse_free_snr_db=-4, mae_bpm=1)


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"snr_db": 5, "pulse_level": 0.8, "pulse_free_level": 0.12}, None),
        ({"snr_db": 2.9, "painted_snr_db": 4.5}, None),
        ({"snr_db": 2.9}, "less clear"),
        ({"snr_db": 2.4, "painted_snr_db": 9}, "less clear"),
        ({"snr_db": 3.1, "painted_snr_db": 3.8}, "known rate"),
        ({"snr_db": float("nan")}, "less clear"),
        ({"snr_db": 15, "painted_snr_db": 1}, "known rate"),
        ({"snr_db": 15, "mae_bpm": 4}, "further from their labels"),
        ({"snr_db": 15, "pulse_free_snr_db": 0}, "without a pulse"),
        ({"snr_db": 15, "pulse_free_level": 0.3}, "lost its calibration"),
        ({"snr_db": 15, "pulse_level": 0.3}, "lost its calibration"),
    ],
)
def test_each_way_of_getting_worse_is_a_fault(change, fault):
    found = Comparison(BEFORE, replace(BEFORE, **change)).fault()
    assert found is None if fault is None else fault in found


def test_lite_gains_on_another_camera_without_labels_and_stays_quiet_on_a_photograph(tmp_path, lite, output):
    videos = face_videos(tmp_path, (55, 64, 75, 90, 110), 10, 24, camera=banded)
    unseen = face_videos(tmp_path, (60, 82, 140), 10, 24, first_seed=100, camera=banded)
    unlabelled = [replace(video, labels=Labels()) for video in videos]

    outcome = finetune(lite, unlabelled, RunOptions(output, device="cpu", max_steps=40))

    tuned = load_checkpoint(output)
    assert outcome.fault is None
    assert score_network(tuned, unseen).snr_db > score_network(lite, unseen).snr_db + 1
    assert predict_pulse(tuned, face_video(tmp_path, 200, None, 10, 24, camera=banded), 0, 300).std() < 0.2
    assert tuned.calibration == lite.calibration


def test_a_ruined_model_is_not_written(tmp_path, lite, output):
    videos = [face_video(tmp_path, 0, 70, 12, 24), face_video(tmp_path, 1, None, 12, 24)]
    outcome = finetune(lite, videos, RunOptions(output, device="cpu", max_steps=3), learning_rate=0.2)
    assert outcome.fault
    assert weights_digest(load_checkpoint(output)) == weights_digest(lite)
    assert load_checkpoint(output).provenance == lite.provenance


def test_photographs_passed_off_as_faces_teach_nothing(tmp_path, lite, output):
    videos = [replace(video, has_pulse=True) for video in face_videos(tmp_path, (None, None), 8, 24)]
    assert "no clear pulse" in finetune(lite, videos, RunOptions(output, device="cpu")).fault
    assert weights_digest(load_checkpoint(output)) == weights_digest(lite)


@pytest.mark.parametrize("rates_bpm", [(70,), (60, 90)])
def test_up_phys_is_written_only_if_the_comparison_allows(tmp_path, output, rates_bpm):
    torch.manual_seed(0)
    start = UpPhys(UpPhysConfig(crop_px=32, width=8))
    outcome = finetune(start, face_videos(tmp_path, rates_bpm, 12, 32), RunOptions(output, device="cpu"))
    assert outcome.comparison.after != outcome.comparison.before
    assert (weights_digest(load_checkpoint(output)) == weights_digest(start)) == bool(outcome.fault)


def test_tda_phys_learns_from_waveforms_and_keeps_its_backbone(tmp_path, output):
    torch.manual_seed(0)
    start = TdaPhys(TdaPhysConfig("tiny", crop_px=4))
    digest, videos = weights_digest(start), face_videos(tmp_path, (60, 90), 6, 4)
    outcome = finetune(start, videos, RunOptions(output, device="cpu", max_steps=2), epochs=2)
    assert outcome.comparison.after != outcome.comparison.before
    assert weights_digest(start) == digest
    assert (weights_digest(load_checkpoint(output)) == digest) == bool(outcome.fault)
    with pytest.raises(InputError, match="do not cover"):
        finetune(start, [replace(video, labels=Labels()) for video in videos], RunOptions(output, device="cpu"))


def with_labels(video, kind, late_s=0.2):
    ppg = video.labels.ppg
    rate = Signal(ppg.time_s, np.full(len(video), estimate_rate_bpm(ppg.values, 30.0)), 3.0)
    late = Signal(ppg.time_s, np.interp(ppg.time_s - late_s, ppg.time_s, ppg.values), 1.0)
    return replace(video, labels=Labels(late) if kind == "waveform" else Labels(None, rate))


@pytest.mark.parametrize("kind", ["waveform", "rate"])
def test_labels_give_a_target_in_step_with_the_face_and_none_for_a_photograph(tmp_path, lite, kind):
    video = face_video(tmp_path, 0, 70, 10, 24)
    labelled, blind = with_labels(video, kind), copy.deepcopy(lite)
    for weight in blind.parameters():
        weight.data.zero_()
    assert np.corrcoef(labelled_pulse(blind, labelled).cleaned, video.ppg)[0, 1] > 0.9
    assert labelled_pulse(lite, replace(face_video(tmp_path, 1, None, 10, 24), labels=labelled.labels)) is None


def test_with_labels_lite_learns_from_footage_that_it_cannot_read(tmp_path, lite, output):
    blind = copy.deepcopy(lite)
    blind.leave.weight.data.zero_()
    videos = face_videos(tmp_path, (64, 90), 6, 24)
    options = RunOptions(output, device="cpu", max_steps=3)
    assert "no clear pulse" in finetune(blind, videos, options).fault
    comparison = finetune(blind, videos, options, labels=True).comparison
    assert comparison.after.pulse_level > comparison.before.pulse_level + 1e-4


def test_with_labels_the_comparison_gives_the_error_of_the_rate(tmp_path, lite):
    video = face_video(tmp_path, 0, 70, 10, 24)
    mislabelled = replace(video, labels=Labels(None, Signal(video.time_s, np.full(len(video), 79.0), 3.0)))
    errors_bpm = [compare(lite, lite, [mislabelled], [], False, labelled).after.mae_bpm for labelled in (True, False)]
    assert errors_bpm == [pytest.approx(9, abs=1), None]
