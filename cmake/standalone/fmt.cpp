// Compiles fmt's formatting out of its headers, for the files that see only its declaration.
#define FMT_HEADER_ONLY
#include <fmt/format.h>

namespace refcnn {

// An inline function is emitted where its address is kept.
std::string (*formatter)(fmt::string_view, fmt::format_args) = &fmt::vformat;

}  // namespace refcnn
