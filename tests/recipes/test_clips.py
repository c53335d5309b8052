import numpy as np
import pytest

from rppg_edge.errors import InputError
from rppg_training.datasets.labels import Labels, Signal
from rppg_training.recipes.base import Step
from rppg_training.recipes.clips import RecordedClips
from tests.recipes.footage import cache_frames


def numbered(folder, number, count, **facts):
    """Red holds the video's number, and green and blue the frame's."""
    frames = np.stack([np.full(count, number), *np.divmod(np.arange(count), 100)], 1)
    return cache_frames(folder / str(number), frames.reshape(count, 1, 1, 3).astype(float), **facts)


def places(clips):
    """Each clip's video, and its frame numbers."""
    pixels = clips.frames[:, :, 0, 0].long()
    return pixels[:, 0, 0].tolist(), (100 * pixels[..., 1] + pixels[..., 2]).numpy()


def test_an_epoch_of_thirty_minute_long_videos_is_ninety_steps(tmp_path):
    videos = [numbered(tmp_path, number, 1800) for number in range(31)]
    assert RecordedClips(videos[:30], 300, 2, 0, labelled=False).steps_per_epoch == 90
    assert RecordedClips(videos, 300, 2, 0, labelled=False).steps_per_epoch == 90


def test_each_pass_shares_every_video_out_once_among_the_processes(tmp_path):
    clips = RecordedClips([numbered(tmp_path, number, 50) for number in range(8)], 10, 2, 0, labelled=False)
    drawn = [places(clips.draw(Step(index, 0, index, process, 2)))[0] for index in range(4) for process in range(2)]
    first, second = np.reshape(drawn, (2, 8)).tolist()
    assert sorted(first) == sorted(second) == list(range(8))
    assert first != second


def test_clips_stay_inside_a_labelled_stretch_and_carry_its_labels(tmp_path):
    time_s = np.arange(70) / 30
    labels = Labels(Signal(time_s, 30 * time_s, 0.04), Signal(time_s, 60 + 30 * time_s, 0.04))
    track = np.repeat(np.int32([0, -1, 1, 2]), [12, 20, 9, 59])
    clips = RecordedClips([numbered(tmp_path, 0, 100, labels=labels, track=track)], 10, 1, 0, labelled=True)
    starts = set()
    for seed in range(300):
        batch = clips.draw(Step(seed, 0, seed))
        _, (frames,) = places(batch)
        assert batch.ppg[0].numpy() == pytest.approx(frames, abs=1e-3)
        assert batch.heart_rate_bpm.item() == pytest.approx(60 + frames.mean(), abs=1e-3)
        starts.add(frames[0])
    assert starts == {0, 1, 2, *range(41, 61)}


def test_videos_without_a_pulse_are_never_drawn(tmp_path, caplog):
    videos = [numbered(tmp_path, number, 20, has_pulse=number < 2) for number in range(5)]
    clips = RecordedClips(videos, 10, 2, 0, labelled=False)
    assert {tuple(sorted(places(clips.draw(Step(index, 0, index)))[0])) for index in range(10)} == {(0, 1)}
    assert "Left out 3 videos" in caplog.text
    with pytest.raises(InputError, match="needs 2 different videos"):
        RecordedClips(videos[1:], 10, 2, 0, labelled=False)
    with pytest.raises(InputError, match="has_pulse"):
        RecordedClips(videos[2:], 10, 2, 0, labelled=False)
