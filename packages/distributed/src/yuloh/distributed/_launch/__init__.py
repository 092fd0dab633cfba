"""Starting the ranks of a job, watching them, and leaving nothing behind."""
