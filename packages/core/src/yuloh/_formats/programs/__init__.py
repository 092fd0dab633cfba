"""Exported models: one description of them, its two file forms, and what each operator means."""
