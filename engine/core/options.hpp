// Naming an option in an error or a note, so that each front end can spell it its own way.
#pragma once

#include <string>
#include <string_view>

namespace refcnn {

/// The library writes these names, which are those of the C++ interface.
namespace option {
constexpr std::string_view kGraph = "ModelOptions::graph";
constexpr std::string_view kArchitecture = "ModelOptions::architecture";
constexpr std::string_view kWeightsKey = "ModelOptions::weights_key";
constexpr std::string_view kInputShapes = "ModelOptions::input_shapes";
constexpr std::string_view kRaw = "LoadOptions::raw";
constexpr std::string_view kLayout = "LoadOptions::layout";
constexpr std::string_view kFormat = "LoadOptions::format";
constexpr std::string_view kResize = "ImageSettings::resize";
}  // namespace option

enum class FrontEnd { kCommand, kC, kPython };

/// `message` with each option under the name that the front end's user knows it by.
std::string respelled(std::string message, FrontEnd front_end);

}  // namespace refcnn
