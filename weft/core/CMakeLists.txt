weft_library(core PUBLIC weft_runtime PRIVATE weft_backends)
weft_use_mlir(weft_core)

# These never see MLIR, so they skip its precompiled headers. Each call of an op or of a jit
# function outside a trace goes through the second list.
file(GLOB ops CONFIGURE_DEPENDS ops/*.cc)
set(dispatch jit.cc tensor.cc tree.cc internal/eager.cc)
set_source_files_properties(${ops} ${dispatch} random.cc save.cc internal/call_site.cc
                            internal/op.cc internal/entry_names.cc
                            PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
set_source_files_properties(${dispatch} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)
