"""What happens to each frame of a camera: its time, its place on a model's grid, and guidance for the person."""
