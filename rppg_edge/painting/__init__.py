"""Drawn faces with a known pulse, for the demo, the benchmark and checks that have no camera."""

from rppg_edge.painting.heads import draw_face
from rppg_edge.painting.video import Person, paint_pulse, painted_frames, painted_scene, pulse_wave, skin_mask

__all__ = ["Person", "draw_face", "paint_pulse", "painted_frames", "painted_scene", "pulse_wave", "skin_mask"]
