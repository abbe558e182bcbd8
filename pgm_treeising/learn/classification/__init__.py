"""Learning a classifier: class-conditional models, and their calibrated combination."""
