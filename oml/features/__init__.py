"""From the points that users have (named values, categories, ids) to rows of numbers."""
