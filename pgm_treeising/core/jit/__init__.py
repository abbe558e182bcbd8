"""Just-in-time compilation with numba: decorators, intrinsics and vectorizable math functions."""
