// Gives the target that owns the precompiled MLIR headers something to compile.
