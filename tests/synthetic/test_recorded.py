import numpy as np
import pytest
import torch

from rppg_edge import InputError
from rppg_training.synthetic.dice import TIMELINE_HZ, Dice
from rppg_training.synthetic.recorded import RECORD_HZ, load_records, play, uneven_share

RISE_S = 0.06


def draw_beats_s(seconds, bpm=70, seed=0):
    beats_s = np.cumsum(np.random.default_rng(seed).normal(60 / bpm, 0.02, 4 * seconds))
    return beats_s[beats_s < seconds]


def pulse_of(beats_s, seconds, rate_hz):
    """Each beat rises quickly, most steeply at its own time, and falls slowly."""
    since_s = np.arange(seconds * rate_hz)[:, None] / rate_hz - beats_s
    return ((1 + np.tanh(since_s / RISE_S)) * np.exp(-since_s.clip(-0.2) / 0.5)).sum(1)


def write_patient(path, beats_s, felt_s, seconds=40):
    since_s = np.arange(seconds * 125)[:, None] / 125 - beats_s
    ecg = np.exp(-((since_s / 0.012) ** 2)).sum(1)
    np.savez(path, ppg=pulse_of(felt_s + 0.2, seconds, 125), ecg=ecg, hr_bpm=[np.nan, 60 / np.diff(beats_s).mean()])


def test_every_second_patient_is_kept_for_testing_and_no_healthy_person_is(tmp_path):
    beats_s = draw_beats_s(40)
    folders = [tmp_path / "patients", tmp_path / "healthy"]
    for folder in folders:
        folder.mkdir()
    for name in ("12", "01", "07", "03", "20"):
        write_patient(folders[0] / f"{name}.npz", beats_s, beats_s)
    for name in "ab":
        np.savez(folders[1] / f"{name}.npz", ear=pulse_of(beats_s, 40, 50))
    assert [record.name for record in load_records(folders)] == ["01-ppg", "07-ppg", "20-ppg", "a-ear", "b-ear"]


@pytest.mark.parametrize("gain", [3.0, -0.01])
def test_more_blood_is_positive_whichever_way_the_sensor_counts(tmp_path, gain):
    beats_s = draw_beats_s(40)
    np.savez(tmp_path / "a.npz", finger=500 + gain * pulse_of(beats_s, 40, 50))
    (record,) = load_records([tmp_path])
    assert np.corrcoef(record.pulse, pulse_of(beats_s, 40, RECORD_HZ))[0, 1] > 0.9
    assert record.pulse.std() == pytest.approx(1, abs=0.1)
    np.testing.assert_allclose(record.beats_s, beats_s, atol=0.03)


@pytest.mark.parametrize("gain", [0.02, 8.0])
def test_a_slipped_sensor_is_cut_out_and_so_are_short_remains(tmp_path, gain):
    pulse = pulse_of(draw_beats_s(110), 110, 50)
    pulse -= pulse.mean()
    for start_s in (45, 90):
        pulse[start_s * 50 : (start_s + 4) * 50] *= gain
    np.savez(tmp_path / "a.npz", ear=pulse)
    records = load_records([tmp_path])
    assert [record.duration_s for record in records] == pytest.approx([45, 41], abs=2.5)
    assert all(np.abs(record.pulse).max() < 3.5 for record in records)


def test_uneven_beats_are_kept_only_where_an_ecg_vouches_for_them(tmp_path):
    beats_s = draw_beats_s(40)
    beats_s[3::4] -= 0.3
    write_patient(tmp_path / "a.npz", beats_s, np.delete(beats_s, 19))
    np.savez(tmp_path / "b.npz", ear=pulse_of(beats_s, 40, 50))
    (record,) = load_records([tmp_path])
    np.testing.assert_allclose(record.beats_s[:40], beats_s[:40], atol=0.005)  # with the beat that was not felt
    assert uneven_share(record.beats_s) == pytest.approx(0.75, abs=0.06)


def test_a_record_is_played_at_the_wanted_rate_as_far_as_it_still_looks_like_a_pulse(tmp_path):
    np.savez(tmp_path / "a.npz", ear=pulse_of(draw_beats_s(60, bpm=70), 60, 50))
    wanted_bpm = torch.tensor([30.0, 60, 100, 200])
    pulses, rates_bpm = play(Dice(4, 0, torch.device("cpu")), load_records([tmp_path]), 600, wanted_bpm)
    peaks_bpm = np.abs(np.fft.rfft(pulses.numpy(), round(60 * TIMELINE_HZ))).argmax(1)
    np.testing.assert_allclose(peaks_bpm, [49, 60, 100, 119], atol=2)
    np.testing.assert_allclose(rates_bpm.mean(1), peaks_bpm, atol=1.5)


def test_a_folder_without_a_pulse_is_named(tmp_path):
    np.savez(tmp_path / "a.npz", resp=np.zeros(3000))
    with pytest.raises(InputError, match="holds a pulse"):
        load_records([tmp_path])
