"""Every method on a folder of data sets."""
