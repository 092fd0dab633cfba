"""Helpers for training in several processes, which need the package yuloh-distributed."""
