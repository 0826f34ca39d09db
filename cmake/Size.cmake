# Keeps a release small. scripts/check-install holds it to its limits.

if(MSVC)
  return()
endif()

# These spend their time in calls to the other components, and at -O2 they are most of the library.
set(cold graph passes loaders models api tasks c_interface)
if(REFCNN_TOOLS)
  list(APPEND cold verify emit)
else()
  # A library that only runs models keeps its speed for the kernels, and may load more slowly.
  list(APPEND cold core reference fast)
  set_source_files_properties(${kernels} PROPERTIES COMPILE_OPTIONS "$<$<CONFIG:Release>:-O2;-fno-lto>")
endif()
list(TRANSFORM cold PREPEND refcnn_)
foreach(target ${cold})
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-Os>)
endforeach()
# These loop over a picture's bytes.
set_source_files_properties(loaders/pictures.cpp loaders/tiff.cpp PROPERTIES
                            COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)

# Optimising at link time drops what only the tools call. A static library would pass that work on
# to its users' linkers.
if(BUILD_SHARED_LIBS AND NOT REFCNN_TOOLS)
  include(CheckIPOSupported)
  check_ipo_supported(RESULT supported LANGUAGES CXX)
  set_target_properties(refcnn ${cold} PROPERTIES INTERPROCEDURAL_OPTIMIZATION_RELEASE ${supported})
endif()
