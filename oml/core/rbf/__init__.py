"""The kernel in a stream: the paper's section 4, on a bounded set of Nyström features."""
