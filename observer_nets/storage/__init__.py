"""Writing and reading our own files, such that nothing of the user's is lost."""
