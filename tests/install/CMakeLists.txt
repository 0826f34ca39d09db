# An application that uses refcnn, for scripts/check-install. With -DFROM_GIT=URL it fetches refcnn,
# and otherwise it finds an installed one. OWN_LIBRARIES is when it brings its own Eigen and fmt.
cmake_minimum_required(VERSION 3.21)
project(application LANGUAGES C CXX)

macro(own_libraries when)
  if(OWN_LIBRARIES STREQUAL "${when}")
    # Real targets with aliases, as add_subdirectory of either project makes.
    find_path(eigen_include Eigen/Core PATH_SUFFIXES eigen3 REQUIRED)
    find_library(fmt_library fmt REQUIRED)
    add_library(eigen INTERFACE)
    target_include_directories(eigen SYSTEM INTERFACE ${eigen_include})
    add_library(Eigen3::Eigen ALIAS eigen)
    add_library(fmt INTERFACE)
    target_link_libraries(fmt INTERFACE ${fmt_library})
    target_compile_definitions(fmt INTERFACE FMT_SHARED)
    add_library(fmt::fmt ALIAS fmt)
  endif()
endmacro()

own_libraries(before)
if(FROM_GIT)
  include(FetchContent)
  get_cmake_property(cached_before CACHE_VARIABLES)
  FetchContent_Declare(refcnn GIT_REPOSITORY ${FROM_GIT} GIT_TAG ${GIT_TAG}
                       SOURCE_DIR ${PROJECT_BINARY_DIR}/refcnn
                       BINARY_DIR ${PROJECT_BINARY_DIR}/refcnn/build)
  FetchContent_MakeAvailable(refcnn)
  # Beside refcnn's own, only CMake's records of what was found may enter the cache.
  get_cmake_property(leaked CACHE_VARIABLES)
  list(REMOVE_ITEM leaked ${cached_before})
  list(FILTER leaked EXCLUDE REGEX
       "^(REFCNN_|refcnn_|FETCHCONTENT_|FIND_PACKAGE_|ZLIB_|CMAKE_HAVE_|GIT_|CMAKE_PROJECT_VERSION)|_DIR$")
  if(leaked)
    message(FATAL_ERROR "refcnn added to the cache: ${leaked}")
  endif()
else()
  find_package(refcnn 0.1 REQUIRED)
endif()
own_libraries(after)

add_executable(classify ${SAMPLES}/fashion-mnist/classify.cpp)
add_executable(classify_c ${SAMPLES}/c-api/classify.c)
add_executable(mean_as_eigen ${SAMPLES}/checkpoints/mean_as_eigen.cpp)
foreach(program classify classify_c mean_as_eigen)
  target_link_libraries(${program} PRIVATE refcnn::refcnn)
endforeach()
