"""Finds, follows and crops faces."""
