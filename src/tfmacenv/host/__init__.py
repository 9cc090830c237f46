"""This machine and the environments on it. Thin readers, pure parsers."""
