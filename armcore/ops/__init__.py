"""Operators. Internal: the public ones are exported from `armcore`."""
