"""From records with named values to rows of numbers: for learning, queries and exports alike."""
