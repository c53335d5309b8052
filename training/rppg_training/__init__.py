"""Networks, datasets, synthetic video, training recipes and evaluation."""
