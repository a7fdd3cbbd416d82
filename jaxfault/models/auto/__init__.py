"""`auto`: a small network, blended with a linear and a forest expert on fixed features of the window."""
