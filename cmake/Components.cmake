# Each source folder is a component: a target that sees only the headers of those it names.

# Most of a file's time goes into the templates of its headers, which a batch of files shares.
function(refcnn_batch_sources target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${REFCNN_UNITY} UNITY_BUILD_BATCH_SIZE 12)
endfunction()

# refcnn_component(name folder [SEES components] [USES libraries] [PRIVATE libraries]
#                  [WITHOUT source files, by their stems])
#
# Its headers are included as "name/header.hpp". They are reached through forwarding headers in the
# build tree, because an include path to the parent folder would expose every sibling too.
function(refcnn_component name folder)
  cmake_parse_arguments(ARG "" "" "SEES;USES;PRIVATE;WITHOUT" ${ARGN})
  set(folder ${PROJECT_SOURCE_DIR}/${folder})
  set(forwarding ${PROJECT_BINARY_DIR}/headers/${name})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  foreach(stem ${ARG_WITHOUT})
    list(FILTER sources EXCLUDE REGEX "/${name}/${stem}\\.cpp$")
  endforeach()
  file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE ${folder} ${folder}/*.hpp)
  foreach(header ${headers})
    file(CONFIGURE OUTPUT ${forwarding}/${name}/${header}
         CONTENT "#include \"${folder}/${header}\"\n")
  endforeach()

  list(TRANSFORM ARG_SEES PREPEND refcnn_)
  add_library(refcnn_${name} OBJECT ${sources})
  refcnn_batch_sources(refcnn_${name})
  target_include_directories(refcnn_${name} PUBLIC ${forwarding} ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(refcnn_${name} PUBLIC ${ARG_SEES} ${ARG_USES} PRIVATE ${ARG_PRIVATE})
  target_compile_definitions(refcnn_${name} PRIVATE REFCNN_BUILDING)
  if(WIN32 AND BUILD_SHARED_LIBS)
    target_compile_definitions(refcnn_${name} PRIVATE REFCNN_SHARED)
  endif()
  set_property(GLOBAL APPEND PROPERTY REFCNN_COMPONENTS refcnn_${name})
endfunction()

# A front end does its work through the public headers. It also sees core and loaders, for text and
# for writing files, but a header of the engine does not compile there.
function(refcnn_front_end target)
  target_link_libraries(${target} PRIVATE $<LINK_ONLY:refcnn_internal> ${fmt_target})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/include
                             ${PROJECT_BINARY_DIR}/headers/core ${PROJECT_BINARY_DIR}/headers/loaders)
endfunction()

# `refcnn` is the library that ships. `refcnn_internal` is the same code with every header in
# sight, for the tests.
function(refcnn_library)
  get_property(components GLOBAL PROPERTY REFCNN_COMPONENTS)
  get_property(fetched GLOBAL PROPERTY REFCNN_FETCHED_OBJECTS)

  add_library(refcnn_internal STATIC EXCLUDE_FROM_ALL ${fetched})
  target_link_libraries(refcnn_internal PUBLIC ${components})

  add_library(refcnn ${fetched})
  add_library(refcnn::refcnn ALIAS refcnn)
  # Install.cmake says what takes the place of these in an installed copy.
  target_link_libraries(refcnn PRIVATE "$<BUILD_INTERFACE:${components}>"
                        INTERFACE $<BUILD_INTERFACE:Eigen3::Eigen>)
  target_include_directories(refcnn PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_compile_features(refcnn PUBLIC cxx_std_20)
  # Before 1.0, a minor release may change the binary interface.
  set_target_properties(refcnn PROPERTIES VERSION ${PROJECT_VERSION}
                        SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  if(BUILD_SHARED_LIBS AND UNIX AND NOT APPLE)
    set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
    target_link_options(refcnn PRIVATE "LINKER:--version-script=${exports}" LINKER:--gc-sections)
    if(NOT REFCNN_SANITIZE)
      target_link_options(refcnn PRIVATE LINKER:--no-undefined)
    endif()
    set_target_properties(refcnn PROPERTIES LINK_DEPENDS ${exports})
  endif()
endfunction()
