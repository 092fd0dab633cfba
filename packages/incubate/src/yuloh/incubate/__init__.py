"""Fused operations for language models, forward-mode gradients, more optimizers and pruning."""
