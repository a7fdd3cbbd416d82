"""A whole hyperparameter search, against Optuna over PyTorch."""
