"""Face video with a known pulse, made from still portraits."""

from rppg_training.synthetic.clips import ClipBatch, SyntheticClips
from rppg_training.synthetic.scene import Conditions

__all__ = ["ClipBatch", "Conditions", "SyntheticClips"]
