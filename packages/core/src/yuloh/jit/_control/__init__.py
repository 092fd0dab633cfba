"""Python's control flow on tensors, rewritten into the branches and loops of a graph."""
