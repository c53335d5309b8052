"""Checkpoints side by side, without guards, on generated clips of 10 s that no recipe has trained on.

    python -m benchmarks.recipes.on_new_clips PORTRAITS FOOTAGE CLIPS CHECKPOINT...

Only the test split of PORTRAITS is used, and FOOTAGE should show people whom the checkpoints have not seen. All the
checkpoints must take the same crops. For `up-phys`, use a GPU.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

from rppg_training.checkpoints import load_checkpoint
from rppg_training.synthetic import Conditions, SyntheticClips
from rppg_training.synthetic.reels import Reels
from rppg_training.synthetic.takes import load_takes

CLIP_FRAMES, REEL_CLIPS = 300, 4
RIGHT_BPM = 3
CONDITIONS = Conditions(severity=0.5, pulse_share=0.8, rate_bpm=(45.0, 160.0))
SEED = 900  # far from any recipe's


def peak_bpm(pulses):
    tapered = (pulses - pulses.mean(1, keepdim=True)) * torch.hann_window(CLIP_FRAMES)
    return 40 + torch.fft.rfft(tapered, 30 * 60).abs()[:, 40:200].argmax(1)


@torch.no_grad()
def main(portraits, footage, count, *names):
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    networks = [load_checkpoint(name).to(device) for name in names]
    clips = SyntheticClips(Path(portraits), networks[0].spec, CLIP_FRAMES, "test", device, SEED, CONDITIONS)
    reels = Reels(clips, load_takes(Path(footage), load_checkpoint("lite"), device), REEL_CLIPS)
    kinds = {
        "portraits": lambda reel: clips.sample(REEL_CLIPS, reel),
        "compressed portraits": reels.compressed_portraits,
        "compressed footage": reels.compressed_footage,
    }
    print("| Clips | Checkpoint | Rate right | Mean correlation | Median output without a pulse |")
    for kind, make in kinds.items():
        with ThreadPoolExecutor(torch.get_num_threads() // 4 + 1) as pool:
            batches = list(pool.map(make, range(int(count) // REEL_CLIPS)))
        truth = torch.cat([batch.pulse for batch in batches]).cpu()
        alive = torch.cat([batch.has_pulse for batch in batches]).cpu()
        for name, network in zip(names, networks, strict=True):
            pulses = torch.cat([network(batch.frames) for batch in batches]).cpu()
            right = ((peak_bpm(pulses) - peak_bpm(truth)).abs() <= RIGHT_BPM)[alive].float().mean()
            fit = torch.cosine_similarity(*(each - each.mean(1, keepdim=True) for each in (pulses, truth)))[alive]
            print(f"| {kind} | {name} | {right:.1%} | {fit.mean():.3f} | {pulses[~alive].std(1).median():.2f} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
