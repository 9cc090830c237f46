"""Finding a stack and a Python that hold the user's packages, by asking the index."""
