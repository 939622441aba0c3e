"""Grading free explanations, by judges and by people."""
