"""Pages meet their clicks."""
