"""What is installed, what works, and the remedy for what does not."""
