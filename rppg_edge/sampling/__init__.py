"""The only code that reads a frame's pixels in order to measure."""
