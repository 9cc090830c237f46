"""Explains a failure from its output."""
