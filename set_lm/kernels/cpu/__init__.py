"""numba kernels, for float32 and bfloat16."""
