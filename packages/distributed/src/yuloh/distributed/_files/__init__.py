"""File systems, and datasets that are fed from text files."""
