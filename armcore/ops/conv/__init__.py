"""Convolutions: their geometry, weights and tables of kernels."""
