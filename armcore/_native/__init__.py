"""Compiled modules: the scheduler, and one folder of kernel families per target."""
