"""Everything that happens in front of the camera in a batch of clips, before any pixel is drawn."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from rppg_training.synthetic import ranges
from rppg_training.synthetic.dice import TIMELINE_HZ, Bounds, Dice
from rppg_training.synthetic.physiology import Physiology, draw_physiology, waveform
from rppg_training.synthetic.ranges import Grows
from rppg_training.synthetic.recorded import Record, play

SHADINGS = 6
EXPRESSIONS = 6


@dataclass(frozen=True)
class Conditions:
    severity: float = 1.0  # 0 is a still, well-lit face and a steady camera; 1 has every disturbance
    pulse_share: float = 0.75
    rhythm_share: float = 0.25  # of clips that sway, and again of clips that flicker, at full severity
    rate_bpm: tuple[float, float] = (38.0, 208.0)
    darkness: float = 1.0  # 1 draws every skin tone alike; more favours the darker ones
    records: Sequence[Record] = ()  # real pulses, which some clips get in place of a drawn one


@dataclass(frozen=True)
class Scene:
    """Signals are (B, steps, ...) on the timeline; the rest is (B, ...)."""

    body: Physiology
    has_pulse: Tensor
    blood: Tensor  # the pulse on its slow waves, as the share of green that fair skin loses
    head: Tensor  # x, y, zoom and roll
    camera_moves: Tensor  # 1 where the background moves with the head
    expression: Tensor  # EXPRESSIONS shifts: yaw, pitch, then parts of the face
    shading: Tensor  # SHADINGS changes of light on the head, as shares
    blink: Tensor
    flicker: Tensor  # as a share
    light_rgb: Tensor  # drift, steps and white-balance hunting, as shares


def draw_scene(dice: Dice, steps: int, conditions: Conditions) -> Scene:
    severity, rhythm_share = conditions.severity, conditions.rhythm_share * conditions.severity
    body = draw_physiology(dice, steps, conditions.rate_bpm, jump_share=ranges.SEVERE_JUMP_CHANCE * severity)
    if conditions.records:
        real = dice.chance(ranges.RECORDED_PULSE_CHANCE, 1)
        pulse, rate_bpm = play(dice, conditions.records, steps, body.heart_rate_bpm[:, 0])
        body = replace(
            body, pulse=body.pulse.lerp(pulse, real), heart_rate_bpm=body.heart_rate_bpm.lerp(rate_bpm, real)
        )
    has_pulse = dice.chance(conditions.pulse_share)
    alive = has_pulse[:, None]
    strength = dice.log_uniform(ranges.PULSE_SHARE.at(severity), 1)
    strength *= 1 + (ranges.STRONG_PULSE_GAIN - 1) * dice.chance(ranges.SEVERE_STRONG_PULSE_CHANCE * severity, 1)
    slow_waves = dice.wander(steps, 1, ranges.SLOW_WAVE_HZ)[..., 0] * dice.uniform(ranges.SLOW_WAVE_SIZE, 1)
    slow_waves += body.breath * dice.normal(1) * ranges.BREATH_WAVE_SIZE
    blood = strength * (alive * body.pulse + slow_waves * dice.chance(ranges.SLOW_WAVE_CHANCE, 1))

    def bursts(count: int, corners_hz: Bounds, size: Grows) -> Tensor:
        return dice.bursts(steps, count, corners_hz) * dice.log_uniform(size.at(severity), 1, 1)

    head = bursts(4, ranges.HEAD_HZ, ranges.HEAD_SIZE)
    sway = draw_rhythm(dice, steps) * dice.log_uniform(ranges.SWAY_SIZE, 1) * dice.chance(rhythm_share, 1)
    head = head + sway[..., None] * dice.normal(1, 4) * dice.chance(ranges.SWAY_AXIS_CHANCE, 1, 4)
    head[..., 2:] *= ranges.ZOOM_AND_ROLL_SHARE
    # Each beat nods the head a little, a moment before or after the skin shows it.
    nod = body.pulse.roll(ranges.NOD_LAG_FRAMES, 1) * dice.normal(1) + body.pulse * dice.normal(1)
    nod *= dice.log_uniform(ranges.NOD_SIZE, 1)
    head[..., 1] += alive * (nod + body.breath * dice.uniform(ranges.BREATH_LIFT_SIZE, 1))

    # A flat picture moves without turning, blinking or changing its shading.
    solid = dice.chance(ranges.SOLID_CHANCE, 1, 1)
    turn = head[..., :2] * dice.uniform(ranges.TURN_SHARE, 1, 2)
    parts = bursts(EXPRESSIONS - 2, ranges.EXPRESSION_HZ, ranges.EXPRESSION_SIZE)
    expression = torch.cat([turn, parts], -1) * solid
    causes = torch.cat([head[..., :2] / 2, parts], -1) * dice.log_uniform(ranges.SHADING_BY_MOTION, 1, SHADINGS)
    unexplained = bursts(SHADINGS, ranges.SHADING_HZ, ranges.SHADING_SHARE)
    urge = dice.wander(steps, 1, ranges.BLINK_HZ)[..., 0] - dice.uniform(ranges.BLINK_THRESHOLD, 1)
    blink = torch.sigmoid(urge * ranges.BLINK_STEEPNESS) * solid[..., 0]

    flicker = draw_rhythm(dice, steps) * dice.log_uniform(ranges.FLICKER_SHARE, 1) * dice.chance(rhythm_share, 1)
    switching = dice.chance(ranges.SEVERE_SWITCHES_HZ * severity / TIMELINE_HZ, steps, 1)
    switches = (switching * dice.normal(steps, 1)).cumsum(1)
    exposure = bursts(1, ranges.EXPOSURE_HUNT_HZ, ranges.EXPOSURE_HUNT_SHARE)
    switches *= dice.log_uniform(ranges.SWITCH_SHARE, 1, 1)
    exposure = exposure + switches * (1 + ranges.SWITCH_TINT_SPREAD * dice.normal(1, 3))
    balance = bursts(3, ranges.BALANCE_HUNT_HZ, ranges.BALANCE_HUNT_SHARE)
    camera_moves = dice.chance(ranges.MOVING_CAMERA_CHANCE)
    picture_moves = (1 - solid.flatten()) * dice.chance(ranges.MOVING_FLAT_PICTURE_CHANCE)
    return Scene(
        body=body,
        has_pulse=has_pulse.bool(),
        blood=blood,
        head=head,
        camera_moves=torch.maximum(camera_moves, picture_moves),
        expression=expression,
        shading=(causes + unexplained) * solid,
        blink=blink,
        flicker=flicker,
        light_rgb=exposure + balance,
    )


def draw_rhythm(dice: Dice, steps: int) -> Tensor:
    """A disturbance as regular as a heart, so that regularity alone tells a network nothing."""
    unsteady = dice.wander(steps, 1, ranges.RHYTHM_DRIFT_HZ)[..., 0]
    unsteady = unsteady * dice.uniform(ranges.RHYTHM_DRIFT_SHARE, 1).clamp(min=0)
    shape = waveform(dice, dice.log_uniform(ranges.RHYTHM_BPM, 1) * (1 + unsteady))
    return torch.lerp(shape, (4 * shape).tanh(), dice.chance(ranges.SQUARE_RHYTHM_CHANCE, 1))
