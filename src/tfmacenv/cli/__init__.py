"""The command line: one thin file per command, rendering, and the one error handler."""
