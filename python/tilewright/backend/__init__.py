"""From lowered kernels to object code: LLVM, the kernel cache and the compile workers."""
