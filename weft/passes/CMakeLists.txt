weft_library(passes PUBLIC weft_ir)
weft_use_mlir(weft_passes)

# The dump's page carries its style and scripts, which are compiled in as strings.
set(assets page.css elements.js passes.js kernels.js findings.js graph.js buffers.js main.js)
list(TRANSFORM assets PREPEND debug/page/)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${assets})
list(POP_FRONT assets style_file)
file(READ ${style_file} style)
set(script "")
foreach(asset IN LISTS assets)
  file(READ ${asset} text)
  string(APPEND script "${text}")
endforeach()
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/page_assets.inc @ONLY CONTENT [[
constexpr char kStyle[] = R"asset(@style@)asset";
constexpr char kScript[] = R"asset(@script@)asset";
]])
