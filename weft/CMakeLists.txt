foreach(folder runtime ir passes backends core optim models)
  add_subdirectory(${folder})
endforeach()
