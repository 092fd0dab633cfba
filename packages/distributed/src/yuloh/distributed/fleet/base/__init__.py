"""The parts of `fleet`."""
