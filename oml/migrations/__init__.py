"""The one place that knows what earlier releases stored, and brings it up to date."""
