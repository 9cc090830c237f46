"""What the user asks for: flags, the project file and requirements files."""
