weft_library(ir PUBLIC weft_runtime weft_mlir)
weft_use_mlir(weft_ir)

set(generated_root ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated_root}/weft/ir)
target_include_directories(weft_ir SYSTEM PUBLIC ${generated_root})
file(GLOB_RECURSE records CONFIGURE_DEPENDS *.td)

# Writes weft/ir/<name>.h.inc and .cc.inc. An output whose text is unchanged keeps its time stamp.
function(weft_tablegen record name generator)
  set(extensions h cc)
  set(parts decls defs)
  foreach(extension part IN ZIP_LISTS extensions parts)
    set(output ${generated_root}/weft/ir/${name}.${extension}.inc)
    add_custom_command(OUTPUT ${output} DEPENDS ${records}
      COMMAND ${LLVM_TOOLS_BINARY_DIR}/mlir-tblgen ${record} --gen-${generator}-${part} ${ARGN}
              -I ${PROJECT_SOURCE_DIR} -I ${MLIR_INCLUDE_DIRS} --write-if-changed -o ${output}
      WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
    target_sources(weft_ir PRIVATE ${output})
  endforeach()
endfunction()

foreach(dialect stablehlo chlo weft)
  weft_tablegen(base.td ${dialect}_dialect dialect --dialect=${dialect})
endforeach()
weft_tablegen(stablehlo/stablehlo_attributes.td stablehlo_enums enum)
weft_tablegen(stablehlo/stablehlo_attributes.td stablehlo_attributes attrdef --attrdefs-dialect=stablehlo)
weft_tablegen(sdy/sharding_ops.td sdy_dialect dialect --dialect=sdy)
weft_tablegen(sdy/sharding_ops.td sdy_attributes attrdef --attrdefs-dialect=sdy)
file(GLOB_RECURSE op_records CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_ops.td)
foreach(record IN LISTS op_records)
  cmake_path(GET record STEM name)
  weft_tablegen(${record} ${name} op)
endforeach()
