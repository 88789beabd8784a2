"""Pools, means and other operators that run along an axis."""
