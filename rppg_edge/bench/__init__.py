"""Times the real pipeline, stage by stage, on a drawn scene."""
