"""All that differs between kinds of task, with one folder for each."""
