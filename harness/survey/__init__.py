"""People answer a task's items on a web page, and their answers become a run."""
