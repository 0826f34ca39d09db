# Compiles the C kernels and the trace header into the emitter, as text.

# Sets `result` to a function that returns the files' text, with a blank line after each.
function(refcnn_text_function result name)
  set(text "")
  foreach(file ${ARGN})
    file(READ ${PROJECT_SOURCE_DIR}/${file} content)
    string(APPEND text "R\"text(${content}\n)text\"\n")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${file})
  endforeach()
  set(${result} "std::string_view ${name}() {\n  return ${text};\n}\n" PARENT_SCOPE)
endfunction()

set(c_kernels dsp.h rescale.h geometry.h products.c depthwise.c stored.c
              rows.c activations.c convolution.c integers.c)
list(TRANSFORM c_kernels PREPEND engine/emit/c/)
refcnn_text_function(kernel_sources kernel_sources ${c_kernels})
refcnn_text_function(trace_header trace_header include/refcnn/refcnn_trace.h)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/embedded_c.cpp @ONLY CONTENT [[
#include "emit/kernel_library.hpp"

namespace refcnn::emit {
@kernel_sources@
@trace_header@
}
]])
target_sources(refcnn_emit PRIVATE ${PROJECT_BINARY_DIR}/embedded_c.cpp)

if(REFCNN_TESTS)
  # Compiled on their own too, so that the compiler and clang-tidy check every one of them.
  add_library(refcnn_c_kernels OBJECT ${c_kernels})
  set_target_properties(refcnn_c_kernels PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
  target_compile_options(refcnn_c_kernels PRIVATE -pedantic -Wno-unused-function)
endif()
