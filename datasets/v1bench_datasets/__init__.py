"""The shipped datasets, and readers for users' own files."""
