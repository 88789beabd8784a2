"""An Op or a NumPy step exists only once its module is imported."""

import importlib
import pkgutil

from armcore import graph, ops


def import_every_definition():
    for package in (ops, graph):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)
