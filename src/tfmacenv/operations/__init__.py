"""The work of each command that combines several packages, free of options and rendering."""
