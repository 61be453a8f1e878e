file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(random_programs ${sources})
target_link_libraries(random_programs PRIVATE weft_backends test_environment)
weft_use_mlir(random_programs)

# Two tests, so that two cores share them.
foreach(seed 0 150)
  add_test(NAME random_programs_${seed} COMMAND random_programs --seed=${seed} --count=150)
endforeach()
add_test(NAME random_programs_sharded COMMAND random_programs --seed=300 --count=40)
set_tests_properties(random_programs_sharded PROPERTIES ENVIRONMENT WEFT_FLAGS=--devices=3)
