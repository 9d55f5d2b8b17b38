"""Teach one language model task after task without keeping the old tasks' data."""
