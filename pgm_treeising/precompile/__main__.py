"""The entry point of ``python -m pgm_treeising.precompile``."""

from .command import main

if __name__ == "__main__":
    main()
