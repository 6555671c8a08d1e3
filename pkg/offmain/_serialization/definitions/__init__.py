"""The code and global state of a task: caching it on the page, and loading it in a worker."""
