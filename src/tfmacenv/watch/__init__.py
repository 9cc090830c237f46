"""Runs the user's own command and warns about leaks and stalls while it runs."""
