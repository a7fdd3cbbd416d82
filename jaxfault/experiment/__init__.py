"""A whole sweep: from names and settings to a folder of results."""
