"""A trained model at work: bundles, diagnosis of new readings, alarms and backtests."""
