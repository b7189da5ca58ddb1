"""The run folder: its lock, its record, and the files that it holds."""
