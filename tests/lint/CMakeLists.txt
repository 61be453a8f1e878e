# Only ./dev lint builds it, since it needs Clang's own headers.
add_library(tidy_scope MODULE EXCLUDE_FROM_ALL tidy_scope.cc)
target_include_directories(tidy_scope SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
