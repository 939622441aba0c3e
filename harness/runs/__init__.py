"""Experiments, the one loop, and the folders that they write."""
