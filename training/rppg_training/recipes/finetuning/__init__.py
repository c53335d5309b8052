"""Adapting a trained network to one camera, from its footage alone."""
