"""How each network is trained, and the one loop that runs them all."""
