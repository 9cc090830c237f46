"""Building an environment from start to end: its Python, its packages, its validation."""
