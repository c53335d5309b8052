"""Runs a step graph on a backend."""
