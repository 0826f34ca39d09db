foreach(name port port_int8)
  add_executable(sample_c_${name} ${name}.c)
  set_target_properties(sample_c_${name} PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
  target_include_directories(sample_c_${name}
                             PRIVATE ${CMAKE_CURRENT_SOURCE_DIR}/../../include/refcnn)
  if(NOT MSVC)
    target_link_libraries(sample_c_${name} PRIVATE m)
  endif()
endforeach()
