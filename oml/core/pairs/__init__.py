"""From labelled points to pairs."""
