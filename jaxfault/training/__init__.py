"""One seed's step, its placement over seeds and devices, and the loop around it."""
