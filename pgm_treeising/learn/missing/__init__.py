"""Learning a tree from incomplete rows, and with latent variables."""
