"""Turns a pulse waveform into vitals, and decides whether to trust them."""
