"""Inference in one tree or mixture: marginals, message passing, sampling and the E-step."""
