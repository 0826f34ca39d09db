# Puts the system's dependencies into the library as objects, as fetched ones already are.

if(BUILD_SHARED_LIBS)
  message(FATAL_ERROR "REFCNN_STANDALONE makes a static library: turn BUILD_SHARED_LIBS off")
endif()

# Takes the place of the dependency's target, with its headers and nothing to link.
macro(refcnn_headers_only name)
  add_library(refcnn::${name}_headers INTERFACE IMPORTED)
  foreach(property INCLUDE_DIRECTORIES COMPILE_DEFINITIONS)
    get_target_property(value ${${name}_target} INTERFACE_${property})
    if(value)
      set_property(TARGET refcnn::${name}_headers PROPERTY INTERFACE_${property} ${value})
    endif()
  endforeach()
  set(${name}_target refcnn::${name}_headers)
endmacro()

# The members of the system's static libraries. Each gets its library's name before its own,
# because two libraries may each have a utils.o.
function(refcnn_unpack)
  foreach(library ${ARGN})
    find_library(REFCNN_${library}_ARCHIVE lib${library}.a)
    if(NOT REFCNN_${library}_ARCHIVE)
      message(FATAL_ERROR "REFCNN_STANDALONE needs lib${library}.a: install the static library")
    endif()
    set(folder ${PROJECT_BINARY_DIR}/unpacked/${library})
    file(REMOVE_RECURSE ${folder})
    file(MAKE_DIRECTORY ${folder})
    execute_process(COMMAND ${CMAKE_AR} x ${REFCNN_${library}_ARCHIVE} WORKING_DIRECTORY ${folder}
                    COMMAND_ERROR_IS_FATAL ANY)
    file(GLOB members RELATIVE ${folder} ${folder}/*)
    foreach(member ${members})
      file(RENAME ${folder}/${member} ${folder}/${library}-${member})
      set_property(GLOBAL APPEND PROPERTY REFCNN_FETCHED_OBJECTS ${folder}/${library}-${member})
    endforeach()
  endforeach()
endfunction()

# Debian has no static fmt or Highway. Both are headers, but for the one function in these files.
foreach(name fmt highway)
  if(NOT TARGET refcnn_${name})
    refcnn_headers_only(${name})
    add_library(refcnn_${name} OBJECT cmake/standalone/${name}.cpp)
    target_link_libraries(refcnn_${name} PRIVATE ${${name}_target})
    set_property(GLOBAL APPEND PROPERTY REFCNN_FETCHED_OBJECTS $<TARGET_OBJECTS:refcnn_${name}>)
  endif()
endforeach()
if(TARGET refcnn::highway_headers)
  # Its assertions would need the library too.
  target_compile_definitions(refcnn::highway_headers INTERFACE HWY_IS_DEBUG_BUILD=0)
  # Renamed, so that an application's own Highway still gets its own answer.
  set_property(SOURCE cmake/standalone/highway.cpp engine/fast/kernels/dispatch.cpp
                      engine/image/kernels.cpp
               APPEND PROPERTY COMPILE_DEFINITIONS SupportedTargets=TargetsForRefcnn)
endif()

set(zlib_archives z)
set(jpeg_archives jpeg)
set(webp_archives webpdemux webp)
# libwebp 1.3 split this off.
find_library(REFCNN_sharpyuv_ARCHIVE libsharpyuv.a)
if(REFCNN_sharpyuv_ARCHIVE)
  list(APPEND webp_archives sharpyuv)
endif()
foreach(name zlib ${picture_formats})
  if(NOT TARGET refcnn_${name})
    refcnn_headers_only(${name})
    refcnn_unpack(${${name}_archives})
  endif()
endforeach()
