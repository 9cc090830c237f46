"""Installed environments: reading them, and replacing a venv without losing a file."""
