"""Scoring trained models on other data, or with damaged sensors."""
