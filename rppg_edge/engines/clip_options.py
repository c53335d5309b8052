"""The kinds of clip network that `rppg-edge export` wraps. Here, so that its `--help` needs no extra."""

LAYOUTS = ("ncthw", "ntchw", "nthwc")
INPUT_SCALINGS = ("raw", "unit", "standardized", "diff-normalized")
OUTPUT_KINDS = ("pulse", "difference")
