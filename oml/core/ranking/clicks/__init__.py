"""Learning from whole pages: the matrix, item terms and pair memory, and the evidence for each."""
