# Each dependency comes from the system where it is installed, and otherwise from a pinned release.
# A target that a parent project has already made is used as it is. Those made here are not global,
# and downloads have names of their own, so a parent can also bring its own afterwards.

include(FetchContent)
find_package(Threads REQUIRED)

# Fetches the sources without configuring them: their own builds bring tests and install rules.
function(refcnn_fetch name repository tag)
  message(STATUS "${name} is not installed: fetching ${repository} at ${tag}")
  FetchContent_Declare(refcnn_${name} GIT_REPOSITORY ${repository} GIT_TAG ${tag}
                       GIT_SUBMODULES "" SOURCE_SUBDIR not-configured)
  FetchContent_MakeAvailable(refcnn_${name})
  set(${name}_SOURCE_DIR ${refcnn_${name}_SOURCE_DIR} PARENT_SCOPE)
endfunction()

# A header-only library, as `target`. `folder` is where `header` lies in the repository.
function(refcnn_headers target name header repository tag folder)
  if(TARGET ${target})
    return()
  endif()
  find_path(REFCNN_${name}_INCLUDE ${header} PATH_SUFFIXES ${ARGN})
  set(include ${REFCNN_${name}_INCLUDE})
  if(NOT include)
    refcnn_fetch(${name} ${repository} ${tag})
    set(include ${${name}_SOURCE_DIR}/${folder})
  endif()
  add_library(${target} INTERFACE IMPORTED)
  target_include_directories(${target} INTERFACE ${include})
endfunction()

# Fetched sources become objects of the refcnn library, so that it installs as one file.
function(refcnn_fetched_objects target name)
  cmake_parse_arguments(ARG "" "" "SOURCES;INCLUDE;LINK" ${ARGN})
  add_library(refcnn_${name} OBJECT ${ARG_SOURCES})
  target_include_directories(refcnn_${name} SYSTEM PUBLIC ${ARG_INCLUDE})
  target_link_libraries(refcnn_${name} PUBLIC ${ARG_LINK})
  target_compile_options(refcnn_${name} PRIVATE -w)
  set_target_properties(refcnn_${name} PROPERTIES C_VISIBILITY_PRESET hidden)
  add_library(${target} INTERFACE IMPORTED)
  target_link_libraries(${target} INTERFACE refcnn_${name})
  set_property(GLOBAL APPEND PROPERTY REFCNN_FETCHED_OBJECTS $<TARGET_OBJECTS:refcnn_${name}>)
endfunction()

set(github https://github.com)
refcnn_headers(Eigen3::Eigen eigen Eigen/Core https://gitlab.com/libeigen/eigen.git 3.4.0 . eigen3)
refcnn_headers(nlohmann_json::nlohmann_json json nlohmann/json.hpp
               ${github}/nlohmann/json.git v3.11.2 include)
refcnn_headers(FastFloat::fast_float fast_float fast_float/fast_float.h
               ${github}/fastfloat/fast_float.git v3.9.0 include)
refcnn_headers(refcnn::protozero protozero protozero/pbf_reader.hpp
               ${github}/mapbox/protozero.git v1.7.1 include)
refcnn_headers(refcnn::flatbuffers flatbuffers flatbuffers/table.h
               ${github}/google/flatbuffers.git v2.0.8 include)
refcnn_headers(refcnn::stb stb stb_image.h
               ${github}/nothings/stb.git 8b5f1f37b5b75829fc72d38e7b5d4bcbf8a26d55 . stb)
if(REFCNN_CLI)
  refcnn_headers(CLI11::CLI11 cli11 CLI/CLI.hpp ${github}/CLIUtils/CLI11.git v2.1.2 include)
endif()
if(REFCNN_TESTS)
  refcnn_headers(doctest::doctest doctest doctest/doctest.h ${github}/doctest/doctest.git v2.4.9 .)
endif()

if(NOT TARGET fmt::fmt)
  find_package(fmt 9 QUIET)
endif()
if(NOT TARGET fmt::fmt)
  refcnn_fetch(fmt ${github}/fmtlib/fmt.git 9.1.0)
  refcnn_fetched_objects(fmt::fmt fmt SOURCES ${fmt_SOURCE_DIR}/src/format.cc
                         INCLUDE ${fmt_SOURCE_DIR}/include)
endif()

if(NOT TARGET hwy::hwy)
  find_package(hwy 1.0.3 QUIET)
endif()
if(NOT TARGET hwy::hwy)
  refcnn_fetch(highway ${github}/google/highway.git 1.0.3)
  refcnn_fetched_objects(hwy::hwy highway SOURCES ${highway_SOURCE_DIR}/hwy/targets.cc
                         ${highway_SOURCE_DIR}/hwy/per_target.cc INCLUDE ${highway_SOURCE_DIR})
endif()

if(NOT TARGET ZLIB::ZLIB)
  find_package(ZLIB QUIET)
endif()
if(NOT TARGET ZLIB::ZLIB)
  refcnn_fetch(zlib ${github}/madler/zlib.git v1.3.1)
  file(GLOB sources ${zlib_SOURCE_DIR}/*.c)
  list(FILTER sources EXCLUDE REGEX "/gz[a-z]+\\.c$")
  refcnn_fetched_objects(ZLIB::ZLIB zlib SOURCES ${sources} INCLUDE ${zlib_SOURCE_DIR})
endif()

# The decoder alone, in plain C, which gives the same pixels as the SIMD code. The variables are
# those that its header templates ask for.
function(refcnn_fetch_jpeg)
  set(VERSION 2.1.5)
  refcnn_fetch(jpeg ${github}/libjpeg-turbo/libjpeg-turbo.git ${VERSION})
  set(LIBJPEG_TURBO_VERSION_NUMBER 2001005)
  set(JPEG_LIB_VERSION 62)
  set(BITS_IN_JSAMPLE 8)
  set(MEM_SRCDST_SUPPORTED 1)
  set(D_ARITH_CODING_SUPPORTED 1)
  set(INLINE inline)
  set(SIZE_T ${CMAKE_SIZEOF_VOID_P})
  foreach(header jconfig jconfigint jversion)
    configure_file(${jpeg_SOURCE_DIR}/${header}.h.in jpeg/${header}.h)
  endforeach()
  set(sources jaricom jcomapi jdapimin jdapistd jdarith jdatasrc jdcoefct jdcolor jddctmgr jdhuff
              jdinput jdmainct jdmarker jdmaster jdmerge jdphuff jdpostct jdsample jerror jidctflt
              jidctfst jidctint jidctred jmemmgr jmemnobs jquant1 jquant2 jsimd_none jutils)
  list(TRANSFORM sources REPLACE ".+" "${jpeg_SOURCE_DIR}/\\0.c")
  refcnn_fetched_objects(JPEG::JPEG jpeg SOURCES ${sources}
                         INCLUDE ${CMAKE_CURRENT_BINARY_DIR}/jpeg ${jpeg_SOURCE_DIR})
endfunction()

if(REFCNN_JPEG AND NOT TARGET JPEG::JPEG)
  find_package(JPEG QUIET)
  if(NOT TARGET JPEG::JPEG)
    refcnn_fetch_jpeg()
  endif()
endif()

# What the components link. Standalone.cmake puts others in their place.
set(fmt_target fmt::fmt)
set(highway_target hwy::hwy)
set(zlib_target ZLIB::ZLIB)
set(jpeg_target JPEG::JPEG)
set(webp_target refcnn::webp)
set(tiff_target refcnn::tiff)

set(picture_formats "")
if(REFCNN_JPEG)
  list(APPEND picture_formats jpeg)
endif()

# A library that is never fetched. `wanted` is ON, OFF or AUTO. `header` must declare `function`.
function(refcnn_picture_library name wanted header function)
  if(NOT wanted)
    return()
  endif()
  find_path(REFCNN_${name}_INCLUDE ${header})
  set(declared "")
  if(REFCNN_${name}_INCLUDE)
    file(STRINGS ${REFCNN_${name}_INCLUDE}/${header} declared REGEX ${function})
  endif()
  set(libraries "")
  foreach(library ${ARGN})
    find_library(REFCNN_${library}_LIBRARY ${library})
    list(APPEND libraries ${REFCNN_${library}_LIBRARY})
  endforeach()
  if(declared AND NOT libraries MATCHES "-NOTFOUND")
    add_library(refcnn::${name} INTERFACE IMPORTED)
    target_include_directories(refcnn::${name} INTERFACE ${REFCNN_${name}_INCLUDE})
    target_link_libraries(refcnn::${name} INTERFACE ${libraries})
    set(picture_formats ${picture_formats} ${name} PARENT_SCOPE)
  elseif(wanted STREQUAL "AUTO")
    message(STATUS "lib${name} is missing or too old: its pictures will be refused")
  else()
    message(FATAL_ERROR "lib${name} is missing or too old: install it, or turn its option off")
  endif()
endfunction()

refcnn_picture_library(webp "${REFCNN_WEBP}" webp/demux.h WebPAnimDecoderNew webpdemux webp)
if(NOT REFCNN_STANDALONE)
  # Before 4.5, libtiff's complaints could be caught only for the whole process.
  refcnn_picture_library(tiff "${REFCNN_TIFF}" tiffio.h TIFFClientOpenExt tiff)
elseif(REFCNN_TIFF AND NOT REFCNN_TIFF STREQUAL "AUTO")
  message(FATAL_ERROR "REFCNN_STANDALONE leaves out libtiff, which needs many more libraries")
endif()
