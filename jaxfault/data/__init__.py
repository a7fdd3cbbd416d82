"""From files to runs, and from runs to split, scaled windows."""
