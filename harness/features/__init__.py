"""Words, lexical indices, folds and the classifiers built on them. Baselines and studies share these."""
