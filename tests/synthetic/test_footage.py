import numpy as np
import pytest
import torch

from rppg_edge import InputError
from rppg_training.checkpoints import load_checkpoint
from rppg_training.recipes.soap import Soap
from rppg_training.synthetic import ClipBatch, Conditions, SyntheticClips, hazards
from rppg_training.synthetic import takes as takes_module
from rppg_training.synthetic.bank import ClipBank
from rppg_training.synthetic.dice import Dice
from rppg_training.synthetic.reels import Reels
from rppg_training.synthetic.takes import load_takes, paint
from rppg_training.synthetic.tiles import cut_crops

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def lite():
    return load_checkpoint("lite")


@pytest.fixture(scope="module")
def takes(footage, lite):
    return load_takes(footage, lite)


def redness(frames):
    skin = frames[..., 12:16, 7:17, :3].mean((-3, -2)).log()
    return (skin[..., 0] - skin[..., 1]).numpy()


def likeness(signal, pulse):
    return np.corrcoef(signal[4:] - signal[:-4], pulse[4:] - pulse[:-4])[0, 1]


def test_a_persons_own_pulse_is_taken_out_of_their_footage(footage, takes, lite, monkeypatch):
    def amplitude(take):
        signal = np.diff(redness(cut_crops(take.tiles[None], take.track[None], lite.spec))[0])
        return abs(signal @ np.exp(2j * np.pi * 84 / 60 / 30 * np.arange(len(signal))))

    monkeypatch.setattr(takes_module, "_OWN_PULSE_LEVEL", np.inf)
    (untouched,), (cleaned,) = load_takes(footage, lite), takes
    assert amplitude(cleaned) < 0.25 * amplitude(untouched)


def test_crops_follow_a_head_that_moves_in_its_tile(takes, lite):
    (take,) = takes
    followed, fixed = (cut_crops(take.tiles[None], track[None], lite.spec) for track in (take.track, 0 * take.track))
    assert followed[..., :3].std(1).mean() < 0.5 * fixed[..., :3].std(1).mean()


def test_a_folder_without_faces_is_named(tmp_path, lite):
    with pytest.raises(InputError, match="no video in"):
        load_takes(tmp_path, lite)


def test_a_painted_pulse_is_in_the_skin_alone(takes, lite):
    crop = cut_crops(takes[0].tiles[None, :1], takes[0].track[None, :1], lite.spec)
    pulse = torch.sin(torch.arange(60) / 3)
    frames = paint(Dice(1, 0, CPU), crop.expand(1, 60, -1, -1, -1), 0.004 * pulse[None], 1.0)
    assert likeness(redness(frames)[0], pulse.numpy()) > 0.99
    assert frames[0, :, 0, 0].std(0).max() < 0.01 * frames[0, :, 14, 12].std(0).max()


@pytest.mark.parametrize("kind", ["compressed_portraits", "compressed_footage"])
def test_a_pulse_is_in_time_with_its_label_after_a_codec(portraits, takes, lite, kind, monkeypatch):
    monkeypatch.setattr("rppg_training.synthetic.codecs.draw_codec", lambda _: ("libx264", "yuv444p", {"crf": "6"}))
    still = Conditions(severity=0, pulse_share=1, rate_bpm=(60, 90), darkness=0.1)
    batch = getattr(Reels(SyntheticClips(portraits, lite.spec, 64, conditions=still), takes, 1), kind)(0)
    assert likeness(redness(batch.frames)[0], batch.pulse[0].numpy()) > 0.6


def test_worker_processes_make_the_same_clips_as_one_process(portraits, lite, monkeypatch):
    reels = Reels(SyntheticClips(portraits, lite.spec, 16), [], 2)
    alone = reels.compressed_portraits(0).frames
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    assert torch.equal(reels.compressed_portraits(0).frames, alone)


def test_a_bank_keeps_frames_and_pulse_together_and_is_made_once(tmp_path):
    def make_reel(number):
        pulse = torch.randn(2, 50, generator=torch.Generator().manual_seed(number))
        return ClipBatch((100 + 10 * pulse)[..., None, None, None].expand(-1, -1, 4, 4, 3), pulse, None, None)

    frames, pulse = ClipBank(make_reel, 3, tmp_path).sample(Dice(40, 1, CPU), 40)
    np.testing.assert_allclose(frames[:, :, 0, 0, 0], 100 + 10 * pulse, atol=0.01)
    assert torch.equal(ClipBank(pytest.fail, 3, tmp_path).sample(Dice(40, 1, CPU), 40)[0], frames)


def test_hazards_come_about_as_often_as_they_are_meant_to():
    frames = torch.tensor([150.0, 110, 90]).expand(600, 40, 8, 8, 3).clone()
    frames = hazards.add_hazards(Dice(600, 0, CPU), frames, 1.35)
    assert 0 <= frames.min() < frames.max() <= 255
    grey, lit = (frames[..., 0] == frames[..., 1]).flatten(1).all(1), frames[:, :, 4, 4].std(1).sum(1) > 0.01
    assert grey.float().mean() == pytest.approx(hazards._GREY_CHANCE, abs=0.05)
    assert lit.float().mean() == pytest.approx(hazards._LAMP_CHANCE, abs=0.05)


def test_soap_fits_inputs_so_alike_that_adam_does_not():
    def final_loss(make_optimizer):
        torch.manual_seed(0)
        inputs = torch.randn(256, 1) + 0.01 * torch.randn(256, 8)
        targets, layer = inputs @ torch.randn(8, 4), torch.nn.Linear(8, 4, bias=False)
        optimizer = make_optimizer(layer.parameters(), lr=0.05, weight_decay=0)
        for step in range(200):
            optimizer.param_groups[0]["lr"] = 0.05 * (1 - step / 200)
            optimizer.zero_grad()
            (loss := (layer(inputs) - targets).square().mean()).backward()
            optimizer.step()
        return loss.item()

    assert final_loss(Soap) < 0.1 * final_loss(torch.optim.AdamW)
