"""Learning models from rows, counts or other models. Each public learner has its own module."""
