// The C kernels in c/, which the build embeds as text.
#pragma once

#include <set>
#include <string>
#include <string_view>

namespace refcnn::emit {

/// Defined in a file that cmake/Embed.cmake writes.
std::string_view kernel_sources();
std::string_view trace_header();

/// The definitions of these kernels and of all that they use, and no others.
std::string kernel_definitions(std::set<std::string> names);

}  // namespace refcnn::emit
