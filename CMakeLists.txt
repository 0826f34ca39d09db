cmake_minimum_required(VERSION 3.21)
project(refcnn VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "Portable inference and port verification for small CNNs")

include(CMakeDependentOption)
option(REFCNN_TOOLS "Verify, quantize and emit C; without them the library only runs models" ON)
cmake_dependent_option(REFCNN_CLI "Build the refcnn command" ${PROJECT_IS_TOP_LEVEL} REFCNN_TOOLS OFF)
cmake_dependent_option(REFCNN_SAMPLES "Build the samples" ${PROJECT_IS_TOP_LEVEL} REFCNN_TOOLS OFF)
cmake_dependent_option(REFCNN_TESTS "Build the tests" OFF REFCNN_TOOLS OFF)
option(REFCNN_PYTHON "Build the Python package; needs nanobind and REFCNN_CLI" OFF)
option(REFCNN_INSTALL "Add install and CPack rules" ${PROJECT_IS_TOP_LEVEL})
option(REFCNN_JPEG "Read JPEG pictures, with libjpeg-turbo" ON)
set(REFCNN_WEBP AUTO CACHE STRING "Read WebP pictures: ON, OFF, or AUTO for where libwebp is found")
set(REFCNN_TIFF AUTO CACHE STRING "Read TIFF pictures: ON, OFF, or AUTO for where libtiff is found")
option(REFCNN_STANDALONE "Put every dependency into the static library and the command" OFF)
option(REFCNN_UNITY "Compile several source files at a time, in half the time" ON)
set(REFCNN_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(cmake/Settings.cmake)
include(cmake/Dependencies.cmake)
if(REFCNN_STANDALONE)
  include(cmake/Standalone.cmake)
endif()
include(cmake/Components.cmake)
include(cmake/Licenses.cmake)

refcnn_component(core engine/core USES ${fmt_target})
refcnn_component(image engine/image SEES core PRIVATE ${highway_target})
refcnn_component(graph engine/graph SEES core)
refcnn_component(reference engine/reference SEES graph PRIVATE Eigen3::Eigen)
refcnn_component(passes engine/passes SEES graph)
refcnn_component(fast engine/fast SEES passes PRIVATE ${highway_target} Threads::Threads)
refcnn_component(loaders loaders SEES core image
                 PRIVATE ${zlib_target} refcnn::stb refcnn::protozero refcnn::flatbuffers
                         FastFloat::fast_float nlohmann_json::nlohmann_json)
refcnn_component(models models SEES loaders graph reference image
                 PRIVATE refcnn::protozero nlohmann_json::nlohmann_json)
refcnn_component(api api SEES models fast)
if(REFCNN_TOOLS)
  refcnn_component(verify engine/verify SEES reference image
                   PRIVATE nlohmann_json::nlohmann_json Threads::Threads)
  refcnn_component(emit engine/emit SEES passes)
  refcnn_component(quantizer quantizer SEES api)
  include(cmake/Embed.cmake)
  set(tools quantizer verify emit)
else()
  set(tools "")
  set(tool_tasks batch_norm_folding c_source calibration_set convert port_tensors quantize
                 trace_files verify evaluation/[^/]*)
  set(tool_calls convert evaluate quantize verify)
endif()
refcnn_component(tasks tasks SEES api ${tools} WITHOUT ${tool_tasks}
                 PRIVATE FastFloat::fast_float nlohmann_json::nlohmann_json Threads::Threads)
refcnn_component(c_interface c_interface SEES loaders WITHOUT ${tool_calls})
refcnn_library()

foreach(format ${picture_formats})
  string(TOUPPER REFCNN_${format} macro)
  target_link_libraries(refcnn_loaders PRIVATE ${${format}_target})
  set_source_files_properties(loaders/${format}.cpp PROPERTIES COMPILE_DEFINITIONS ${macro})
endforeach()
# Highway includes each kernel file again for each instruction set, by its bare name.
target_include_directories(refcnn_fast PRIVATE engine/fast/kernels)
target_include_directories(refcnn_image PRIVATE engine/image)
# These define macros that other files must not see.
file(GLOB kernels engine/fast/kernels/*.cpp engine/image/kernels.cpp)
set_source_files_properties(${kernels} loaders/file.cpp loaders/jpeg.cpp loaders/pictures.cpp
                            loaders/tiff.cpp loaders/webp.cpp
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
if(NOT MSVC)
  # A multiply and an add that the compiler fuses in one tile size and not in another would make
  # the bits depend on the number of threads, and a picture's on the instruction set.
  target_compile_options(refcnn_fast PRIVATE -ffp-contract=off)
  target_compile_options(refcnn_image PRIVATE -ffp-contract=off)
endif()
include(cmake/Size.cmake)
if(REFCNN_SANITIZE STREQUAL "thread")
  # Races show only over thousands of runs, which unoptimised kernels would take hours for.
  target_compile_options(refcnn_fast PRIVATE -O1)
endif()
if(REFCNN_SANITIZE)
  # Most tests spend their time in the reference, and unoptimised Eigen is many times slower.
  target_compile_options(refcnn_reference PRIVATE -O1)
endif()
if(MINGW)
  # g++ for Windows spills AVX registers with aligned moves, to a stack that it has not aligned.
  foreach(component fast image)
    target_compile_options(refcnn_${component} PRIVATE
                           $<$<CXX_COMPILER_ID:GNU>:-Wa,-muse-unaligned-vector-move>)
  endforeach()
endif()

enable_testing()
if(REFCNN_CLI)
  add_subdirectory(cli)
endif()
if(REFCNN_SAMPLES)
  add_subdirectory(samples)
endif()
if(REFCNN_TESTS)
  add_subdirectory(tests)
endif()
if(REFCNN_PYTHON)
  add_subdirectory(python)
endif()
if(REFCNN_INSTALL)
  include(cmake/Install.cmake)
endif()
