"""How far shortcuts get on a benchmark."""
