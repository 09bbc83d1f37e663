"""Regret against the best fixed matrix in hindsight."""
