"""Helpers that know nothing of faces or pulses: arrays, files and worker processes."""
