"""TensorFlow environments for Macs that install, load, compute correctly and do not leak."""

__version__ = "0.1.0"
