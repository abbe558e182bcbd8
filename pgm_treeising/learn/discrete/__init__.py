"""Chow-Liu forests over variables with any number of states."""
