"""Races and sweeps: what `armcore bench` and the project's own race are made of."""
