"""The command line: each command's options and rendering, and the one error handler."""
