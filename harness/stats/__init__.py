"""Intervals, paired tests, ranks and agreement."""
