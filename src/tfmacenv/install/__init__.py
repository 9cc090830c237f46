"""Building a venv: the transaction, the engines and the index settings."""
