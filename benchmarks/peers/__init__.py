"""The same models and recipes in other frameworks, to check against and to race."""
