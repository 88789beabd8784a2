"""From a graph to the launches of one input shape."""

from functools import partial

from armcore._former_names import moved

__getattr__ = partial(moved, "graph.plan")
