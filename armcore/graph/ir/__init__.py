"""The typed graph, and what readers build it with."""
