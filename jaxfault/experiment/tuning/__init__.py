"""Hyperparameter search on validation data. Optuna samples and prunes, and trials train side by side."""
