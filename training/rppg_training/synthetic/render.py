"""Draws a scene. Every change is a few fixed maps times a few signals, so a clip costs three matrix products."""

import torch
import torch.nn.functional as F
from torch import Tensor

from rppg_training.synthetic import ranges
from rppg_training.synthetic.dice import TIMELINE_HZ, Dice, sample_at
from rppg_training.synthetic.portraits import CANVAS_FACES, Portraits, eyes, oval, square_grid
from rppg_training.synthetic.scene import EXPRESSIONS, SHADINGS, Conditions, Scene
from rppg_training.synthetic.skin import draw_blood_rgb, draw_recolour

_BLOTCHES = 12
# Ovals, in face sizes: x, y, half the width, half the height, and the softness of the edge.
_FACE, _HEAD, _BODY = (0, 0, 0.44, 0.58), (0, -0.1, 0.68, 0.85, 0.06), (0, 1.5, 1.2, 0.9)
_NOSE, _MOUTH, _BROWS = (0, 0.05, 0.3, 0.4, 0.3), (0, 0.33, 0.24, 0.17, 0.3), (0.19, -0.2, 0.2, 0.12, 0.3)
_TURN_RAD = (0, 6.283)
_BODY_FOLLOWS_SHARE = 0.7  # of the head's motion


class View:
    """A square of pixels around the face, with the portraits blurred to suit so that sampling averages by area."""

    def __init__(self, portraits: Portraits, side_px: int, side_faces: float) -> None:
        self.side_px = side_px
        self.side_faces = side_faces
        self.skin_rgb = portraits.skin_rgb
        self.canvases = portraits.canvases
        fine_px = round(3 * CANVAS_FACES * side_px / side_faces)
        if fine_px < 1.5 * self.canvases.shape[-1]:
            fine = F.interpolate(self.canvases, fine_px, mode="bilinear", antialias=True)
            self.canvases = F.avg_pool2d(fine, 3, 1, 1, count_include_pad=False)
        self.grid = square_grid(side_px, side_faces, self.canvases.device).flatten(0, 1)


def rigid_maps(at: Tensor) -> Tensor:
    """How far a small x, y, zoom or roll moves each of (B, P, 2) points: (B, 4, P, 2)."""
    x, y = at.unbind(-1)
    one, zero = torch.ones_like(x), torch.zeros_like(x)
    return torch.stack([torch.stack(pair, -1) for pair in ((one, zero), (zero, one), (x, y), (-y, x))], 1)


class Shot:
    """One batch of clips: a look for each portrait, and the maps through which the scene changes it.

    `at` is (B, P, 2), where each pixel rests. `track` is (B, steps, 4), how the view itself moves.
    """

    def __init__(self, dice: Dice, view: View, scene: Scene, at: Tensor, track: Tensor, conditions: Conditions) -> None:
        self._dice, self._view, self._scene, self._at = dice, view, scene, at
        self.portrait = dice.index(len(view.canvases))
        self._dress(conditions.severity, conditions.darkness)
        waves = _waves(dice, at)
        head = torch.maximum(oval(at, *_HEAD), _BODY_FOLLOWS_SHARE * oval(at, *_BODY))
        self._prepare_motion(track, head, waves)
        self._prepare_light(head, waves, conditions.severity)

    def frames(self, times_s: Tensor, noise_levels: Tensor) -> Tensor:
        """Float RGB, (B, T, H, W, 3), at times (B, T), with sensor noise of (B,) levels."""
        dice, side_px = self._dice, self._view.side_px
        clips, count = times_s.shape

        def mix(base: Tensor, signals: Tensor, maps: Tensor) -> Tensor:
            now = sample_at(signals, times_s * TIMELINE_HZ)
            return torch.baddbmm(base.reshape(clips, 1, -1), now, maps.flatten(2)).view(clips, count, *base.shape[1:])

        seen = self._look(mix(self._at, self._shifts, self._shift_maps))
        rgb = seen[:, :3].transpose(1, 2)  # (B, T, 3, P)
        gain = mix(torch.ones_like(self._rest), self._gains, self._gain_maps)
        blood = sample_at(self._scene.blood, times_s * TIMELINE_HZ)[..., None, None] * self._blood_rgb[:, None, :, None]
        gain.addcmul_(blood, seen[:, 3, :, None], value=-1)
        rgb = mix(torch.zeros_like(self._rest), self._offsets, self._offset_maps).addcmul_(rgb, gain)
        rgb = rgb.addcmul(rgb * (255 - rgb), self._curve)

        spread = noise_levels[:, None, None, None] * self._noise_map
        rgb.addcmul_(dice.normal(count, 3, side_px**2), spread * self._colour_noise)
        rgb.addcmul_(dice.normal(count, 1, side_px**2), spread * (1 - self._colour_noise**2).sqrt())
        rgb = rgb.clamp_(0, 255).transpose(2, 3)
        return rgb.reshape(clips, count, side_px, side_px, 3)

    def _look(self, at: Tensor) -> Tensor:
        return F.grid_sample(self._canvas, at * (2 / CANVAS_FACES), padding_mode="border", align_corners=False)

    def _dress(self, severity: float, darkness: float) -> None:
        dice = self._dice
        canvas, own_rgb = self._view.canvases[self.portrait], self._view.skin_rgb[self.portrait]
        canvas = torch.where(dice.chance(0.5, 1, 1, 1).bool(), canvas, canvas.flip(-1))
        rgb, skin = canvas[:, :3], canvas[:, 3:]
        at = square_grid(canvas.shape[-1], CANVAS_FACES, dice.device)

        recolour = draw_recolour(dice, own_rgb, darkness)
        self.skin_rgb = (own_rgb * recolour).clamp(max=250)
        rgb = rgb * torch.lerp(torch.ones_like(skin), recolour[..., None, None], (2 * skin).clamp(max=1))

        self.exposure = dice.log_uniform(ranges.EXPOSURE.at(severity))
        self.exposure *= dice.uniform(ranges.DIM_EXPOSURE) ** dice.chance(ranges.SEVERE_DIM_CHANCE * severity)
        cast = dice.normal(1) * rgb.new_tensor(ranges.WARM_CAST_RGB) + ranges.ANY_CAST_SHARE * dice.normal(3)
        gain = self.exposure[:, None] * (cast * (ranges.CAST_SPREAD + ranges.CAST_SPREAD_RISE * severity)).exp()
        haze = dice.uniform(ranges.HAZE_SHARE, 1).clamp(min=0)
        rgb = torch.lerp(rgb, rgb.mean(1, keepdim=True), dice.uniform(ranges.GREYING_SHARE, 1, 1, 1))
        rgb = torch.lerp(rgb, self.skin_rgb.mean(1)[:, None, None, None], haze[..., None, None]) * gain[..., None, None]
        self._lid_rgb = self.skin_rgb * gain * ranges.EYELID_SHADE

        whole = dice.chance(ranges.WHOLE_FACE_CHANCE, 1, 1, 1) * dice.uniform(ranges.WHOLE_FACE_SHARE, 1, 1, 1)
        extent = torch.lerp(skin, oval(at, *_FACE), whole)
        cells = dice.normal(1, ranges.UNEVEN_CELLS, ranges.UNEVEN_CELLS)
        uneven = F.interpolate(cells, canvas.shape[-1], mode="bilinear") * dice.uniform(ranges.UNEVENNESS, 1, 1, 1)
        self._canvas = torch.cat([rgb.clamp(min=0), extent * uneven.exp()], 1)
        self._rest = self._look(self._at[:, None])[:, :3, 0]  # (B, 3, P)
        self._blood_rgb = draw_blood_rgb(dice, self.skin_rgb)

    def _prepare_motion(self, track: Tensor, head: Tensor, waves: Tensor) -> None:
        dice, scene, at = self._dice, self._scene, self._at
        rigid = rigid_maps(at)
        moves = torch.lerp(head, torch.ones_like(head), scene.camera_moves[:, None])
        nose = oval(at, *_NOSE)
        parts = [oval(at, *_MOUTH), oval(at, *_BROWS), *(waves[:, :2] * head[:, None]).unbind(1)]
        directions = dice.normal(EXPRESSIONS - 2, 1, 2)
        local = torch.cat([rigid[:, :2] * nose[:, None, :, None], torch.stack(parts, 1)[..., None] * directions], 1)
        self._shifts = torch.cat([track, -scene.head, scene.expression], -1)
        self._shift_maps = torch.cat([rigid, rigid * moves[:, None, :, None], local], 1)

    def _prepare_light(self, head: Tensor, waves: Tensor, severity: float) -> None:
        dice, scene, rest = self._dice, self._scene, self._rest
        steps = scene.blood.shape[1]
        everywhere = torch.ones_like(head)

        def coloured(maps: Tensor, colours: Tensor) -> Tensor:
            return maps[:, :, None] * colours[..., None]

        white = 1 + ranges.WHITE_TINT_SPREAD * dice.normal(1, 3)
        tint = torch.lerp(white, dice.uniform(ranges.LAMP_RGB, 1, 3), dice.chance(ranges.TINTED_LAMP_CHANCE, 1, 1))
        reach = torch.lerp(everywhere, head, dice.chance(ranges.LAMP_ON_HEAD_CHANCE, 1) * dice.share(1))
        reach = reach * (1 + waves[:, 2] * dice.uniform(ranges.LAMP_UNEVENNESS, 1).clamp(min=0))
        lamp = coloured(reach[:, None], tint)
        slopes = dice.normal(SHADINGS, 2) @ self._at.transpose(1, 2) * ranges.SHADING_SLOPE
        shade = dice.normal(SHADINGS, 1) * ranges.SHADING_FLAT + slopes + waves[:, -SHADINGS:] * ranges.SHADING_WAVY
        shade = shade * head[:, None]
        shade_rgb = 1 + dice.normal(SHADINGS, 3) * dice.uniform(ranges.SHADING_TINT, 1, 1)
        channels = coloured(everywhere[:, None], torch.eye(3, device=dice.device)[None])
        self._gains = torch.cat([scene.flicker[..., None], scene.shading, scene.light_rgb], -1)
        self._gain_maps = torch.cat([lamp, coloured(shade, shade_rgb), channels], 1)

        # Highlights add the lamp's own colour, most where the skin is already bright.
        level = rest.mean(1, keepdim=True)
        shine = level * (level / self._lid_rgb.mean(1)[:, None, None].clamp(min=1)).clamp(max=1.5) * head[:, None]
        shine = shine * waves[:, 3:6] * dice.uniform(ranges.GLINT_SHARE, 1, 1)
        glints = coloured(shine, 1 + ranges.WHITE_TINT_SPREAD * dice.normal(3, 3))
        glare = lamp * level.mean(-1)[..., None, None] * dice.chance(ranges.GLARE_CHANCE, 1, 1, 1)
        glare = glare * dice.uniform(ranges.GLARE_SHARE, 1, 1, 1)
        lids = ((self._lid_rgb[..., None] - rest) * eyes(self._at)[:, None])[:, None]
        # Denoisers and codecs leave broad, slow patches of colour.
        patches = coloured(waves + dice.normal(_BLOTCHES, 1) * ranges.BLOTCH_FLAT_SPREAD, dice.normal(_BLOTCHES, 3))
        patchiness = dice.log_uniform(ranges.BLOTCH_LEVELS.at(severity), 1, 1)
        blotches = dice.wander(steps, _BLOTCHES, ranges.BLOTCH_HZ) * patchiness
        signals = [scene.shading[..., :3], scene.flicker[..., None], scene.blink[..., None], blotches]
        self._offsets = torch.cat(signals, -1)
        self._offset_maps = torch.cat([glints, glare, lids, patches], 1)

        self._curve = dice.uniform(ranges.TONE_CURVE, 1, 1, 1) * dice.chance(ranges.TONE_CURVE_CHANCE, 1, 1, 1) / 255
        by_level = (rest / 128 + 0.1) ** dice.uniform(ranges.NOISE_POWER, 1, 1)
        self._noise_map = (by_level * dice.uniform(ranges.NOISE_BY_COLOUR, 3, 1))[:, None]
        self._colour_noise = dice.uniform(ranges.COLOUR_NOISE_SHARE, 1, 1, 1).clamp(max=1)


def _waves(dice: Dice, at: Tensor) -> Tensor:
    """Smooth random maps, (B, _BLOTCHES, P)."""
    radians = dice.normal(2 * _BLOTCHES, 2) * dice.log_uniform(ranges.WAVE_RAD, 2 * _BLOTCHES, 1) @ at.transpose(1, 2)
    return (radians + dice.uniform(_TURN_RAD, 2 * _BLOTCHES, 1)).sin().view(len(at), 2, _BLOTCHES, -1).sum(1)
