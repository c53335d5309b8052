"""Everything that happens in front of the camera in a batch of clips, before any pixel is drawn."""

from dataclasses import dataclass

import torch
from torch import Tensor

from rppg_training.synthetic.dice import TIMELINE_HZ, Dice
from rppg_training.synthetic.physiology import Physiology, draw_physiology, waveform

SHADINGS = 6
EXPRESSIONS = 6


@dataclass(frozen=True)
class Conditions:
    severity: float = 1.0  # 0 is a still, well-lit face and a steady camera; 1 has every disturbance
    pulse_share: float = 0.75
    rhythm_share: float = 0.25  # of clips that sway, and again of clips that flicker, at full severity
    rate_bpm: tuple[float, float] = (38.0, 208.0)
    darkness: float = 1.0  # 1 draws every skin tone alike; more favours the darker ones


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
    body = draw_physiology(dice, steps, conditions.rate_bpm, jump_share=0.06 * severity)
    has_pulse = dice.chance(conditions.pulse_share)
    alive = has_pulse[:, None]
    strength = dice.log_uniform(0.002 - 0.0014 * severity, 0.005, 1) * (1 + 2 * dice.chance(0.06 * severity, 1))
    slow_waves = dice.wander(steps, 1, 0.03, 0.2)[..., 0] * dice.uniform(0, 2, 1) + body.breath * dice.normal(1) * 0.4
    blood = strength * (alive * body.pulse + slow_waves * dice.chance(0.7, 1))

    head = dice.bursts(steps, 4, 0.1, 1.2) * dice.log_uniform(0.0005, 0.002 + 0.04 * severity, 1, 1)
    sway = draw_rhythm(dice, steps) * dice.log_uniform(0.002, 0.04, 1) * dice.chance(rhythm_share, 1)
    head = head + sway[..., None] * dice.normal(1, 4) * dice.chance(0.7, 1, 4)
    head[..., 2:] *= 0.5
    # Each beat nods the head a little, a moment before or after the skin shows it.
    nod = body.pulse.roll(3, 1) * dice.normal(1) + body.pulse * dice.normal(1)
    head[..., 1] += alive * (nod * dice.log_uniform(5e-5, 6e-4, 1) + body.breath * dice.uniform(0, 0.006, 1))

    # A flat picture moves without turning, blinking or changing its shading.
    solid = dice.chance(0.72, 1, 1)
    turn = head[..., :2] * dice.uniform(0, 0.5, 1, 2)
    parts = dice.bursts(steps, EXPRESSIONS - 2, 0.3, 3) * dice.log_uniform(0.0002, 0.001 + 0.012 * severity, 1, 1)
    expression = torch.cat([turn, parts], -1) * solid
    causes = torch.cat([head[..., :2] * 0.5, parts], -1) * dice.log_uniform(0.1, 1.5, 1, SHADINGS)
    unexplained = dice.bursts(steps, SHADINGS, 0.1, 2) * dice.log_uniform(0.0002, 0.001 + 0.005 * severity, 1, 1)
    blink = torch.sigmoid((dice.wander(steps, 1, 1.0, 2.0)[..., 0] - dice.uniform(1.3, 2.8, 1)) * 8) * solid[..., 0]

    flicker = draw_rhythm(dice, steps) * dice.log_uniform(0.0005, 0.03, 1) * dice.chance(rhythm_share, 1)
    switches = (dice.chance(0.15 * severity / TIMELINE_HZ, steps, 1) * dice.normal(steps, 1)).cumsum(1)
    exposure = dice.bursts(steps, 1, 0.03, 1) * dice.log_uniform(0.0003, 0.002 + 0.02 * severity, 1, 1)
    exposure = exposure + switches * dice.log_uniform(0.002, 0.08, 1, 1) * (1 + 0.2 * dice.normal(1, 3))
    balance = dice.bursts(steps, 3, 0.05, 4) * dice.log_uniform(2e-5, 2e-4 + 0.002 * severity, 1, 1)
    return Scene(
        body=body,
        has_pulse=has_pulse.bool(),
        blood=blood,
        head=head,
        camera_moves=torch.maximum(dice.chance(0.15), (1 - solid.flatten()) * dice.chance(0.7)),
        expression=expression,
        shading=(causes + unexplained) * solid,
        blink=blink,
        flicker=flicker,
        light_rgb=exposure + balance,
    )


def draw_rhythm(dice: Dice, steps: int) -> Tensor:
    """A disturbance as regular as a heart, so that regularity alone tells a network nothing."""
    unsteady = dice.wander(steps, 1, 0.05, 0.4)[..., 0] * dice.uniform(-0.05, 0.05, 1).clamp(min=0)
    shape = waveform(dice, dice.log_uniform(30, 280, 1) * (1 + unsteady))
    return torch.lerp(shape, (4 * shape).tanh(), dice.chance(0.1, 1))
