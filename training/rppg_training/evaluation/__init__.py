"""Scoring a model against contact sensors, under a named protocol."""

from rppg_training.evaluation.evaluate import evaluate, score_network
from rppg_training.evaluation.prediction import predict_pulse
from rppg_training.evaluation.report import Report
from rppg_training.evaluation.scores import Scores

__all__ = ["Report", "Scores", "evaluate", "predict_pulse", "score_network"]
