"""Writing LLVM IR, and turning it into code that this process can call."""
