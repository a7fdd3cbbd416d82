"""The report's figures. Each function returns `Exhibit`s: a drawing with its numbers."""
