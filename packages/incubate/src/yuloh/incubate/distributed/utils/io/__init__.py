"""Saving what several processes hold."""
