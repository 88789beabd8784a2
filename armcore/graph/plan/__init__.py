"""From a graph to the launches of one input shape."""
