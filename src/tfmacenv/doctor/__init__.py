"""Examines this machine and an environment, without running TensorFlow."""
