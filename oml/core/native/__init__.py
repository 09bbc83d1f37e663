"""What the compiled kernels are built from: the compiler's cache, SIMD vectors, products."""
