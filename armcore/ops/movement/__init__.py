"""Operators that move elements about."""
