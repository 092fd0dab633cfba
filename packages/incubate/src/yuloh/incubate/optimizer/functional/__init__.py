"""Minimisers of functions."""

from yuloh.incubate.optimizer.functional._quasi_newton import minimize_bfgs, minimize_lbfgs

__all__ = ["minimize_bfgs", "minimize_lbfgs"]
