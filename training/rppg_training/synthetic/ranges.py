"""What the generator draws its scenes and cameras from. To retrain for your own camera, change these.

A pair is the lowest and the highest draw. A `Grows` is such a pair that widens with the severity. A chance is the
share of clips that get something; with `SEVERE` in its name it is that share at full severity. Sizes are in face sizes,
levels are of 255, and a share is of the thing itself. The pairs in Hz are where a random signal's spectrum begins to
fall. All were set by eye against webcam footage, and wider than it. Codecs are in `codecs.py`, skin in `skin.py`, and
what is done to finished crops in `hazards.py`.
"""

from typing import NamedTuple

from rppg_training.synthetic.dice import Bounds


class Grows(NamedTuple):
    low: float
    high: float  # at a severity of 0
    high_rise: float = 0.0  # what a severity of 1 adds to each
    low_rise: float = 0.0

    def at(self, severity: float) -> Bounds:
        return self.low + self.low_rise * severity, self.high + self.high_rise * severity


# --- The heart and the breath ---

SLOW_CHANGE_HZ = (0.03, 0.15)
BREATHING_BPM, BREATHING_DRIFT_SHARE, LEAST_BEATS_A_BREATH = (8, 26), 0.04, 3
SEVERE_JUMP_CHANCE, JUMP_STEEPNESS_HZ = 0.06, (1, 20)  # of the heart rate, to any other
VARIES_FULLY_BPM = 70  # a faster heart varies less
# The heart rate's change, as shares of it: by drift, with each breath, and from beat to beat.
RATE_DRIFT_SHARE, RATE_WITH_BREATH_SHARE = 0.04, (0.02, 0.1)
BEAT_JITTER_HZ, BEAT_JITTER_SHARE, WILD_JITTER_SHARE, SLOW_JITTER_SHARE = (0.4, 1.0), (0.02, 0.07), 0.15, 0.02
HEIGHT_WITH_BREATH_SHARE, HEIGHT_DRIFT_SHARE = (-0.2, 0.2), (0, 0.12)
# A beat's shape: the power by which its harmonics fall, their scatter, and the rate from which they fade.
HARMONIC_FALL, HARMONIC_SCATTER, ROUNDER_FROM_BPM, HARMONIC_SHIFT_RAD = (0.9, 2.6), (0.6, 1.3), 110, 0.4
ODD_SHAPE_CHANCE, ODD_SECOND_HARMONIC, ODD_SHIFT_RAD = 0.25, (-0.3, 1.0), 3
RECORDED_PULSE_CHANCE = 0.5  # where there are real pulses to paint

# --- The blood ---

PULSE_SHARE = Grows(0.002, 0.005, low_rise=-0.0014)  # of green, in fair skin
SEVERE_STRONG_PULSE_CHANCE, STRONG_PULSE_GAIN = 0.06, 3
# Slow waves, as multiples of the pulse.
SLOW_WAVE_CHANCE, SLOW_WAVE_HZ, SLOW_WAVE_SIZE, BREATH_WAVE_SIZE = 0.7, (0.03, 0.2), (0, 2), 0.4
WHOLE_FACE_CHANCE, WHOLE_FACE_SHARE = 0.2, (0.5, 1)  # that the eyes, brows and beard have a pulse too
UNEVEN_CELLS, UNEVENNESS = 14, (0, 0.6)  # the spread of the log of the pulse's depth

# --- Motion ---

HEAD_HZ, HEAD_SIZE = (0.1, 1.2), Grows(0.0005, 0.002, 0.04)
ZOOM_AND_ROLL_SHARE = 0.5  # of a shift
SWAY_SIZE, SWAY_AXIS_CHANCE = (0.002, 0.04), 0.7
NOD_SIZE, NOD_LAG_FRAMES, BREATH_LIFT_SIZE = (5e-5, 6e-4), 3, (0, 0.006)
SOLID_CHANCE = 0.72  # the rest are flat pictures
MOVING_CAMERA_CHANCE, MOVING_FLAT_PICTURE_CHANCE = 0.15, 0.7  # that the background moves with the head
TURN_SHARE = (0, 0.5)  # of the head's shift
EXPRESSION_HZ, EXPRESSION_SIZE = (0.3, 3), Grows(0.0002, 0.001, 0.012)
BLINK_HZ, BLINK_THRESHOLD, BLINK_STEEPNESS, EYELID_SHADE = (1.0, 2.0), (1.3, 2.8), 8, 0.85
# Of a sway or a flicker.
RHYTHM_BPM, RHYTHM_DRIFT_HZ, RHYTHM_DRIFT_SHARE, SQUARE_RHYTHM_CHANCE = (30, 280), (0.05, 0.4), (-0.05, 0.05), 0.1

# --- Light ---

EXPOSURE = Grows(0.9, 1.15, low_rise=-0.25)
SEVERE_DIM_CHANCE, DIM_EXPOSURE = 0.15, (0.18, 0.55)
# A colour cast: from warm to cold, a part in any colour, and its log's spread at a severity of 0 and its rise to 1.
WARM_CAST_RGB, ANY_CAST_SHARE, CAST_SPREAD, CAST_SPREAD_RISE = (1.0, 0.0, -1.3), 0.4, 0.03, 0.07
SHADING_BY_MOTION, SHADING_HZ, SHADING_SHARE = (0.1, 1.5), (0.1, 2), Grows(0.0002, 0.001, 0.005)
SHADING_FLAT, SHADING_SLOPE, SHADING_WAVY, SHADING_TINT = 0.6, 2, 0.7, (0, 0.15)  # the spreads of its parts
FLICKER_SHARE = (0.0005, 0.03)
TINTED_LAMP_CHANCE, LAMP_RGB, WHITE_TINT_SPREAD, LAMP_UNEVENNESS = 0.5, (0, 1.3), 0.05, (-0.3, 0.3)
LAMP_ON_HEAD_CHANCE = 0.25
GLINT_SHARE, GLARE_CHANCE, GLARE_SHARE = (0, 0.8), 0.25, (-0.3, 0.6)
SEVERE_SWITCHES_HZ, SWITCH_SHARE, SWITCH_TINT_SPREAD = 0.15, (0.002, 0.08), 0.2

# --- The camera ---

EXPOSURE_HUNT_HZ, EXPOSURE_HUNT_SHARE = (0.03, 1), Grows(0.0003, 0.002, 0.02)
BALANCE_HUNT_HZ, BALANCE_HUNT_SHARE = (0.05, 4), Grows(2e-5, 2e-4, 0.002)
HAZE_SHARE, GREYING_SHARE = (-0.2, 0.3), (-0.15, 0.45)  # portraits have more contrast and colour than webcams give
TONE_CURVE_CHANCE, TONE_CURVE = 0.6, (-0.2, 0.45)
# Sensor noise: in the mean of a crop's face, in a pixel before a codec, and in a pixel of `synth`'s videos.
FACE_NOISE_LEVELS, CODEC_NOISE_LEVELS, VIDEO_NOISE_LEVELS = Grows(0.003, 0.015, 0.075), (0.5, 3.5), Grows(0.8, 2, 3)
# How noise grows with brightness, how it differs by colour, and the share that is not common to all three.
NOISE_POWER, NOISE_BY_COLOUR, COLOUR_NOISE_SHARE = (-0.2, 0.4), (0.75, 1.3), (0.3, 1.3)
# A denoiser's patches of colour.
BLOTCH_HZ, BLOTCH_LEVELS, BLOTCH_FLAT_SPREAD = (0.3, 12), Grows(0.003, 0.015, 0.085), 0.4
WAVE_RAD = (2, 12)  # across a face, of every smooth random map
# The time between frames, as multiples of 1/30 s.
SEVERE_SLOWER_CHANCE, SLOWER_GAP = 0.15, (1, 1.3)
SEVERE_SLOW_CHANCE, SLOW_GAP = 0.13, (1.5, 2.6)
SEVERE_HALVING_CHANCE = 0.04  # of the frame rate, midway
SEVERE_UNEVEN_CHANCE, UNEVEN_GAP, DROPPED_FRAME_CHANCE = 0.2, (-0.15, 0.2), 0.03
REPEATED_FRAMES_CHANCE = 0.2  # where the rest are interpolated
SEVERE_STALL_CHANCE, STALL_FRAMES = 0.02, (5, 16)

# --- The tracker ---

FRAMING_SPREAD = (0.04, 0.05, 0.08, 0.09)  # of x, y, zoom and roll
TRACK_SLACK_SHARE, LOOSE_AXIS_CHANCE = (0.005, 0.15), 0.05  # of the head's motion, which the crop does not follow
TRACK_JITTER_HZ, TRACK_JITTER_SIZE = (0.2, 15), (5e-5, 2e-3)
