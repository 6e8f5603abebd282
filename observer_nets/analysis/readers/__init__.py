"""Reader studies, from their files to findings."""
