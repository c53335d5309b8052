"""The judge's recipe and its file."""

import numpy as np
import pytest
from click.testing import CliRunner

from rppg_edge import ModelError, open_engine
from rppg_edge.painting import painted_frames
from rppg_edge.vitals import judge
from rppg_training.recipes.judge import __main__ as recipe
from rppg_training.recipes.judge.examples import run_model, tidied
from rppg_training.recipes.judge.fit import fit_panel
from rppg_training.recipes.judge.happenings import Truth
from rppg_training.recipes.judge.hearts import draw_heart
from rppg_training.recipes.judge.tapes import record


@pytest.fixture
def shipped_at(monkeypatch):
    def use(path):
        monkeypatch.setattr(judge, "SHIPPED", path)
        judge.shipped_panel.cache_clear()

    yield use
    judge.shipped_panel.cache_clear()


def test_a_panel_learns_the_true_chance_in_the_evidences_own_units():
    rng = np.random.default_rng(0)
    evidence = rng.normal((500, 0), (100, 1), (20_000, 2))
    wrong = rng.random(20_000) > 1 / (1 + np.exp(-(evidence[:, 0] - 500) / 100))
    panel = fit_panel(
        ("size", "idle"), evidence, wrong * np.where(evidence[:, 1] > 0, 1, 2), np.ones(20_000), (8, 3), 500
    )
    assert [panel.chances({"size": size, "idle": 1})[0] for size in (400, 500, 640)] == pytest.approx(
        [0.27, 0.5, 0.8], abs=0.06
    )
    assert [panel.chances({"size": 300, "idle": idle}).argmax() for idle in (1, -1)] == [1, 2]


def test_a_drawn_hearts_beats_are_those_of_its_pulse():
    for seed in range(20):
        heart = draw_heart(np.random.default_rng(seed), (), 8, 80)
        turns = np.exp(2j * np.pi * np.interp(np.arange(480) / 60, heart.beats_s, np.arange(len(heart.beats_s))))
        assert abs(np.mean(heart.pulse[:480] * turns)) > 0.3


def test_the_recipe_writes_a_judge_that_reads_the_shipped_ones_evidence(portraits, tmp_path, monkeypatch, shipped_at):
    names = {panel: judge.shipped_panel(panel).names for panel in ("rate", "hrv")}
    monkeypatch.setattr(recipe, "_PAINTINGS", 5)
    arguments = ["--data", portraits, "--trials", 4, "--steps", 40, "--tapes", tmp_path, "-o", tmp_path / "judge.npz"]
    result = CliRunner().invoke(recipe.main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    shipped_at(tmp_path / "judge.npz")
    assert {panel: judge.shipped_panel(panel).names for panel in names} == names


def test_a_judge_of_a_later_format_is_refused(tmp_path, shipped_at):
    np.savez(tmp_path / "judge.npz", format_version=judge.FORMAT_VERSION + 1)
    shipped_at(tmp_path / "judge.npz")
    with pytest.raises(ModelError, match="upgrade"):
        judge.shipped_panel("rate")


@pytest.mark.parametrize(("seconds", "is_kept"), [(0.2, False), (2, False), (5.4, True)])
def test_a_face_that_was_followed_too_briefly_to_be_read_gives_no_tape(seconds, is_kept):
    with open_engine("lite") as engine:
        tape = record(painted_frames(75, seconds, 192, 192, face_px=90), Truth(np.empty(0)), engine.manifest.spec)
        assert bool(tape) == is_kept
        for seed in range(20 * is_kept):
            assert len(tidied(np.random.default_rng(seed), run_model(engine, tape)).pulse) == len(tape.crops)
