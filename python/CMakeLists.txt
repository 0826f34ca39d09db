# The Python package. `cmake --install --component python` lays it out as a wheel holds it.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(refcnn_python NB_SUPPRESS_WARNINGS native.cpp)
refcnn_front_end(refcnn_python)
target_compile_definitions(refcnn_python PRIVATE REFCNN_VERSION="${PROJECT_VERSION}")
set_target_properties(refcnn_python PROPERTIES OUTPUT_NAME _native)

set(package DESTINATION refcnn COMPONENT python EXCLUDE_FROM_ALL)
install(DIRECTORY refcnn/ ${package} PATTERN __pycache__ EXCLUDE)
refcnn_install_licenses(DESTINATION refcnn/licenses COMPONENT python EXCLUDE_FROM_ALL)
if(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND NOT CMAKE_CROSSCOMPILING)
  # The package carries the shared libraries that another machine may well lack.
  set(carried RUNTIME_DEPENDENCY_SET carried)
  set_target_properties(refcnn_python PROPERTIES INSTALL_RPATH $ORIGIN)
  target_link_options(refcnn_python PRIVATE LINKER:--exclude-libs,ALL)
  if(SKBUILD)
    # Unlike a RUNPATH, an RPATH also serves the carried libraries' own needs.
    target_link_options(refcnn_python PRIVATE LINKER:--disable-new-dtags)
    target_link_options(refcnn_command PRIVATE LINKER:--disable-new-dtags)
    set_target_properties(refcnn_command PROPERTIES INSTALL_RPATH $ORIGIN)
  endif()
endif()
install(TARGETS refcnn_python refcnn_command ${carried} LIBRARY ${package} RUNTIME ${package})
if(carried)
  install(${carried} PRE_INCLUDE_REGEXES "^lib(fmt|hwy|jpeg|webp|sharpyuv)" PRE_EXCLUDE_REGEXES .
          LIBRARY ${package})
endif()
