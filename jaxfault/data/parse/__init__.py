"""From cells to times, readings and labels, by a schema that is inferred once."""
