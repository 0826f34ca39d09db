# One test program for each folder here, which mirrors a source folder.

file(GLOB support CONFIGURE_DEPENDS support/*.cpp)
add_library(refcnn_test_support STATIC ${support})
target_include_directories(refcnn_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(refcnn_test_support PUBLIC refcnn_internal doctest::doctest Eigen3::Eigen
                      nlohmann_json::nlohmann_json refcnn::protozero ${zlib_target})
target_compile_definitions(refcnn_test_support PUBLIC DOCTEST_CONFIG_SUPER_FAST_ASSERTS
                           PRIVATE REFCNN_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
foreach(format ${picture_formats})
  string(TOUPPER REFCNN_${format} macro)
  set_property(SOURCE image/formats_test.cpp APPEND PROPERTY COMPILE_DEFINITIONS ${macro})
endforeach()
if(NOT MSVC)
  # The time goes into the library; optimising the tests would only slow the build.
  target_compile_options(refcnn_test_support PUBLIC -O0)
endif()

foreach(folder core image graph reference passes fast verify emit loaders models api cli)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  if(sources AND (REFCNN_CLI OR NOT folder STREQUAL cli))
    add_executable(test_${folder} ${sources})
    refcnn_batch_sources(test_${folder})
    target_link_libraries(test_${folder} PRIVATE refcnn_test_support)
    add_test(NAME ${folder} COMMAND test_${folder})
  endif()
endforeach()

add_executable(test_c_interface api/c_interface_test.c)
target_link_libraries(test_c_interface PRIVATE refcnn::refcnn $<$<BOOL:${UNIX}>:m>)
set_target_properties(test_c_interface PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
add_test(NAME c_interface COMMAND test_c_interface ${CMAKE_CURRENT_BINARY_DIR}/int8.safetensors
         WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/samples/fashion-mnist)

add_executable(soak EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/bench/soak.cpp)
target_link_libraries(soak PRIVATE refcnn::refcnn Threads::Threads)
target_compile_definitions(soak PRIVATE SAMPLE="${PROJECT_SOURCE_DIR}/samples/fashion-mnist/")
set_target_properties(soak PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

add_subdirectory(fuzz)

if(REFCNN_CLI)
  list(JOIN CMAKE_CROSSCOMPILING_EMULATOR " " emulator)
  target_compile_definitions(test_cli PRIVATE
                             REFCNN_COMMAND="${emulator} '$<TARGET_FILE:refcnn_command>'")
  add_dependencies(test_cli refcnn_command)
endif()
