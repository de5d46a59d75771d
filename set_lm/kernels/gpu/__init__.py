"""Triton kernels, for training on Ampere or newer cards."""
