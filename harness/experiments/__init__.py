"""A whole study: tasks x models x conditions, from flags, keywords or a file."""
