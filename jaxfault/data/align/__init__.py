"""From parsed rows to runs: ordering, the grid, error codes, filling and cutting."""
