"""The training commands of `rppg-edge`."""
