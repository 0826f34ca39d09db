file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(refcnn_command ${sources})
refcnn_batch_sources(refcnn_command)
# The macros of windows.h must not reach the other files.
set_source_files_properties(windows.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
refcnn_front_end(refcnn_command)
target_link_libraries(refcnn_command PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)
set_target_properties(refcnn_command PROPERTIES OUTPUT_NAME refcnn
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
if(NOT MSVC)
  # Nothing here is hot, and CLI11 and nlohmann/json take three times as long to build at -O2.
  target_compile_options(refcnn_command PRIVATE -O0)
endif()
target_compile_definitions(refcnn_command PRIVATE REFCNN_VERSION="${PROJECT_VERSION}")
