"""Fit a known tree to handwritten digits, query it, and compare its error with a mixture's."""

import pandas as pd
from sklearn.datasets import load_digits

from pgm_treeising import certify, local_tv, moment_match, tree_mixture

# Binarize the 8 × 8 images: a pixel is True if its intensity, from 0 to 16, is above 7.
pixel_names = [[f"r{row}c{column}" for column in range(8)] for row in range(8)]
column_names = [name for row_names in pixel_names for name in row_names]
images = pd.DataFrame(load_digits().data > 7, columns=column_names)
train = images[::2]
test = images[1::2]

# Pen strokes are mostly vertical, so each column is a chain. Row 4 connects the chains.
vertical_edges = [
    (pixel_names[row][column], pixel_names[row + 1][column])
    for row in range(7)
    for column in range(8)
]
horizontal_edges = [(pixel_names[4][column], pixel_names[4][column + 1]) for column in range(7)]
tree_model = moment_match(train, vertical_edges + horizontal_edges)
print(tree_model)

print("\nPosterior of pixel r3c3, given that r2c3 is True and r5c3 is False:")
print(tree_model.query(["r3c3"], evidence={"r2c3": True, "r5c3": False}))

interval = certify(tree_model, images, k=2)
print(f"\nWith 95% confidence the true L^(2) is in [{interval.lower:.3f}, {interval.upper:.3f}].")

# The digits do not follow a tree. A mixture of trees fits much better, and inference stays exact.
mixture_model = tree_mixture(train, seed=0)
print("\nScores on held-out rows:")
for model in (tree_model, mixture_model):
    error = local_tv(model, test, k=2).value
    log_likelihood = model.log_prob(test).mean()
    print(f"L^(2) {error:.3f}, log-likelihood {log_likelihood:.1f}: {model}")
