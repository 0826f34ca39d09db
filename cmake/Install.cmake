# Install rules, the CMake and pkg-config packages, and CPack.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# A static library leaves its dependencies to its users, except those that were fetched into it.
set(find_dependencies "")
set(pc_requires "")
set(pc_libs "")
set(development_packages "")
macro(refcnn_leave_to_users name target find_call pc_name debian_name)
  if(NOT TARGET refcnn_${name})
    target_link_libraries(refcnn PRIVATE $<INSTALL_INTERFACE:${target}>)
    string(APPEND find_dependencies "${find_call}\n")
    string(APPEND pc_requires " ${pc_name}")
    list(APPEND development_packages ${debian_name})
  endif()
endmacro()
if(NOT BUILD_SHARED_LIBS)
  refcnn_leave_to_users(fmt fmt::fmt "find_dependency(fmt ${fmt_VERSION})" fmt libfmt-dev)
  refcnn_leave_to_users(highway hwy::hwy "find_dependency(hwy ${hwy_VERSION})" libhwy libhwy-dev)
  refcnn_leave_to_users(minizip refcnn::minizip "refcnn_find_minizip()" minizip libminizip-dev)
  refcnn_leave_to_users(zlib ZLIB::ZLIB "find_dependency(ZLIB)" zlib zlib1g-dev)
  refcnn_leave_to_users(threads Threads::Threads "find_dependency(Threads)" "" "")
  # A C program needs the C++ runtime named.
  set(runtime ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
  list(FILTER runtime INCLUDE REGEX "^(stdc\\+\\+|c\\+\\+|m)$")
  list(TRANSFORM runtime PREPEND -l)
  list(JOIN runtime " " pc_libs)
  string(APPEND pc_libs " ${CMAKE_THREAD_LIBS_INIT}")
endif()

install(TARGETS refcnn EXPORT refcnn INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/refcnn TYPE INCLUDE)
install(FILES LICENSE TYPE DOC RENAME copyright)
if(REFCNN_CLI)
  install(TARGETS refcnn_command)
endif()

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/refcnn)
install(EXPORT refcnn NAMESPACE refcnn:: FILE refcnn-targets.cmake DESTINATION ${package_folder})
configure_file(cmake/refcnn-config.cmake.in package/refcnn-config.cmake @ONLY)
write_basic_package_version_file(package/refcnn-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/package/refcnn-config.cmake
              ${PROJECT_BINARY_DIR}/package/refcnn-config-version.cmake
        DESTINATION ${package_folder})

# Relative to the .pc file, so that an archive can be unpacked anywhere.
file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/refcnn.pc.in package/refcnn.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/package/refcnn.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_STRIP_FILES ON)
  if(NOT CPACK_PACKAGE_CONTACT)
    set(CPACK_PACKAGE_CONTACT "The refcnn authors")
  endif()
  set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
  set(CPACK_SOURCE_IGNORE_FILES "/\\.git" "${PROJECT_SOURCE_DIR}/build[^/]*/")
  set(CPACK_VERBATIM_VARIABLES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "The refcnn command, and the library with its headers.")
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  list(JOIN development_packages ", " CPACK_DEBIAN_PACKAGE_DEPENDS)
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS libeigen3-dev)
  include(CPack)
endif()
