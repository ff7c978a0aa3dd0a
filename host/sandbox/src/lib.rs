//! Runs WebAssembly components within limits.
