"""Distances between two distributions: divergences, subset searches and upper bounds."""
