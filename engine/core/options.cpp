#include "core/options.hpp"

#include <array>

namespace refcnn {
namespace {

struct Spellings {
  std::string_view library;
  /// In the order of FrontEnd.
  std::array<std::string_view, 3> names;
};

constexpr Spellings kSpellings[] = {
    {option::kGraph, {"--graph", "\"graph\"", "graph="}},
    {option::kArchitecture, {"--arch", "\"arch\"", "arch="}},
    {option::kWeightsKey, {"--weights-key", "\"weights-key\"", "weights_key="}},
    {option::kInputShapes, {"--input-shape", "\"input-shape\"", "input_shapes="}},
    {option::kRaw, {"--raw", "\"raw\"", "raw="}},
    {option::kLayout, {"--layout", "\"layout\"", "layout="}},
    {option::kFormat, {"--format", "\"format\"", "format="}},
    {option::kResize, {"--resize", "\"resize\"", "resize="}},
};

}  // namespace

std::string respelled(std::string message, FrontEnd front_end) {
  for (const auto& [library, names] : kSpellings) {
    for (size_t at = 0; (at = message.find(library, at)) != message.npos;) {
      message.replace(at, library.size(), names.at(static_cast<size_t>(front_end)));
    }
  }
  return message;
}

}  // namespace refcnn
