"""Training: the plan of steps, the loop, and putting its parts together."""
