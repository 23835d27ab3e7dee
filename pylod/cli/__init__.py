"""The command line: arguments in, files out, and no mathematics."""
