import csv
import json

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from scipy.signal import periodogram

from rppg_edge import InputError, measure, open_source
from rppg_edge.engines.manifest import StreamSpec
from rppg_training.cli.synth import command
from rppg_training.synthetic import Conditions, SyntheticClips
from rppg_training.synthetic.portraits import pictures_in

SPEC = StreamSpec(30.0, 16, 1.2, 4, 0)


@pytest.fixture(scope="module")
def clips(portraits):
    return SyntheticClips(portraits, SPEC, 240, conditions=Conditions(severity=0, pulse_share=0.6))


def blood_seen(frames):
    skin = frames[:, :, 8:11, 5:11].mean((2, 3)).log()
    return (skin[..., 0] - skin[..., 1]).numpy()


def test_the_skin_darkens_with_the_labelled_pulse_at_the_labelled_rate(clips):
    batch = clips.sample(24, 0)
    seen, pulses = blood_seen(batch.frames)[batch.has_pulse], batch.pulse[batch.has_pulse].numpy()
    likeness = [np.corrcoef(a[4:] - a[:-4], b[4:] - b[:-4])[0, 1] for a, b in zip(seen, pulses, strict=True)]
    assert np.median(likeness) > 0.7
    hz, power = periodogram(pulses, 30, nfft=4096)
    assert np.median(np.abs(60 * hz[power.argmax(1)] - batch.heart_rate_bpm[batch.has_pulse].numpy())) < 1
    assert not batch.pulse[~batch.has_pulse].any()
    assert 0 < batch.has_pulse.sum() < 24


def test_a_batch_depends_only_on_its_seed_and_index(clips):
    hard = clips.remake(40, 3, Conditions())
    first = hard.sample(4, 7).frames
    assert not torch.equal(hard.sample(4).frames, first)
    assert not torch.equal(hard.remake(40, 4).sample(4, 7).frames, first)
    assert torch.equal(hard.sample(4, 7).frames, first)
    assert 0 <= first.min() < first.max() <= 255


def test_the_splits_share_no_portrait(tmp_path):
    for number in range(200):
        (tmp_path / f"{number}.jpg").touch()
    train, test = (set(pictures_in(tmp_path, split)) for split in ("train", "test"))
    assert not train & test
    assert len(train | test) == 200
    assert 25 < len(test) < 55


def test_a_damaged_portrait_is_named(tmp_path):
    (tmp_path / "notes.jpg").write_text("not a picture")
    with pytest.raises(InputError, match=r"notes\.jpg is not a readable picture"):
        SyntheticClips(tmp_path, SPEC, 8, split="all")


def test_synth_writes_a_video_that_measures_as_its_labels_say(portraits, tmp_path):
    arguments = f"--clips 1 --seconds 9 --size 160 --difficulty 0 --pulse-share 1 --codec lossless -o {tmp_path}"
    arguments = ["--portraits", str(portraits), *arguments.split()]
    assert CliRunner().invoke(command, arguments, catch_exceptions=False).exit_code == 0
    (video,) = tmp_path.glob("*.mp4")
    rows = list(csv.DictReader(video.with_suffix(".csv").read_text().splitlines()))
    with open_source(video) as source:
        np.testing.assert_allclose([time_s for _, time_s in source], [float(row["time_s"]) for row in rows], atol=1e-3)
    assert json.loads(video.with_suffix(".json").read_text())["has_pulse"]
    assert float(rows[0]["x"]) + float(rows[0]["width"]) / 2 == pytest.approx(80, abs=2)
    labelled_bpm = np.mean([float(row["heart_rate_bpm"]) for row in rows])
    assert measure(video).heart_rate_bpm == pytest.approx(labelled_bpm, abs=2)
    assert "already holds" in CliRunner().invoke(command, arguments).output
