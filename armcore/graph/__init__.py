"""Whole networks: readers lower a file to one small graph, which is planned per input shape."""
