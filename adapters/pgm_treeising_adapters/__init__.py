"""Tree Ising models in pgmpy, scikit-learn, PyMC and Dask: one module for each host library."""
