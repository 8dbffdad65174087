"""From a scheduled graph to LLVM IR, and from that to machine code."""
