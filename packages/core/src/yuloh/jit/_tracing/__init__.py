"""From a Python call to a graph, with guards on the Python state that the call read."""
