"""The Tennessee Eastman process of Downs and Vogel (1993), under two control schemes."""
