cmake_minimum_required(VERSION 3.21)
project(refcnn VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "Portable inference and port verification for small CNNs")

option(REFCNN_CLI "Build the refcnn command" ${PROJECT_IS_TOP_LEVEL})
option(REFCNN_SAMPLES "Build the samples" ${PROJECT_IS_TOP_LEVEL})
option(REFCNN_TESTS "Build the tests" OFF)
option(REFCNN_PYTHON "Build the Python package; needs nanobind and REFCNN_CLI" OFF)
option(REFCNN_INSTALL "Add install and CPack rules" ${PROJECT_IS_TOP_LEVEL})
option(REFCNN_JPEG "Read JPEG pictures, with libjpeg-turbo" ON)
option(REFCNN_UNITY "Compile several source files at a time, in half the time" ON)
set(REFCNN_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(cmake/Settings.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Components.cmake)

refcnn_component(core engine/core USES fmt::fmt)
refcnn_component(image engine/image SEES core)
refcnn_component(graph engine/graph SEES core)
refcnn_component(reference engine/reference SEES graph PRIVATE Eigen3::Eigen)
refcnn_component(passes engine/passes SEES graph)
refcnn_component(fast engine/fast SEES passes PRIVATE hwy::hwy Threads::Threads)
refcnn_component(verify engine/verify SEES reference image
                 PRIVATE nlohmann_json::nlohmann_json Threads::Threads)
refcnn_component(emit engine/emit SEES passes)
refcnn_component(loaders loaders SEES core image
                 PRIVATE ZLIB::ZLIB refcnn::stb refcnn::protozero refcnn::flatbuffers
                         FastFloat::fast_float nlohmann_json::nlohmann_json)
refcnn_component(models models SEES loaders graph reference image
                 PRIVATE refcnn::protozero nlohmann_json::nlohmann_json)
refcnn_component(api api SEES models fast)
refcnn_component(quantizer quantizer SEES api)
refcnn_component(tasks tasks SEES api quantizer verify emit
                 PRIVATE FastFloat::fast_float nlohmann_json::nlohmann_json)
refcnn_component(c_interface c_interface SEES loaders)
refcnn_library()
include(cmake/Embed.cmake)

if(REFCNN_JPEG)
  target_link_libraries(refcnn_loaders PRIVATE JPEG::JPEG)
  set_source_files_properties(loaders/jpeg.cpp PROPERTIES COMPILE_DEFINITIONS REFCNN_JPEG)
endif()
# Highway includes each kernel file again for each instruction set, by its bare name.
target_include_directories(refcnn_fast PRIVATE engine/fast/kernels)
# These define macros that other files must not see.
file(GLOB kernels engine/fast/kernels/*.cpp)
set_source_files_properties(${kernels} loaders/file.cpp loaders/jpeg.cpp loaders/pictures.cpp
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
if(NOT MSVC)
  # A multiply and an add that the compiler fuses in one tile size and not in another would make
  # the bits depend on the number of threads.
  target_compile_options(refcnn_fast PRIVATE -ffp-contract=off)
endif()
if(REFCNN_SANITIZE STREQUAL "thread")
  # Races show only over thousands of runs, which unoptimised kernels would take hours for.
  target_compile_options(refcnn_fast PRIVATE -O1)
endif()
if(REFCNN_SANITIZE)
  # Most tests spend their time in the reference, and unoptimised Eigen is many times slower.
  target_compile_options(refcnn_reference PRIVATE -O1)
endif()
if(BUILD_SHARED_LIBS AND NOT MSVC)
  # Importers run once for each model, and at -O2 they are the largest part of the library.
  target_compile_options(refcnn_models PRIVATE $<$<CONFIG:Release>:-Os>)
endif()
if(MINGW)
  # g++ for Windows spills AVX registers with aligned moves, to a stack that it has not aligned.
  target_compile_options(refcnn_fast PRIVATE
                         $<$<CXX_COMPILER_ID:GNU>:-Wa,-muse-unaligned-vector-move>)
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
