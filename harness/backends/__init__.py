"""Local models, hosted models and baselines."""
