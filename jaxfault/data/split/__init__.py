"""From runs to windows: the leakage audit, the split and the scaling."""
