// Naming an option in an error or a note, so that each front end can spell it its own way.
#pragma once

#include <string>
#include <string_view>
#include <vector>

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
constexpr std::string_view kCrop = "ImageSettings::crop";
constexpr std::string_view kLetterbox = "ImageSettings::letterbox";
constexpr std::string_view kScale = "ImageSettings::scale";
constexpr std::string_view kMean = "ImageSettings::mean";
constexpr std::string_view kStd = "ImageSettings::std";
constexpr std::string_view kThreads = "ModelOptions::threads";
constexpr std::string_view kTop = "SummaryOptions::top";
constexpr std::string_view kVerifyInputs = "VerifyOptions::inputs";
constexpr std::string_view kRounding = "ModelOptions::rounding";
constexpr std::string_view kLayers = "ModelOptions::layers";
constexpr std::string_view kDetect = "a detector's TaskSettings::kind";
constexpr std::string_view kSegment = "Task::kSegment";
constexpr std::string_view kConfidence = "TaskSettings::confidence";
constexpr std::string_view kIou = "TaskSettings::iou";
constexpr std::string_view kTruth = "LabelledData::truth";
constexpr std::string_view kLabels = "ModelOptions::labels";
constexpr std::string_view kMap = "VerifyOptions::map";
constexpr std::string_view kPartial = "VerifyOptions::partial";
constexpr std::string_view kConvertDType = "ConvertOptions::dtype";
constexpr std::string_view kConvertFormat = "ConvertOptions::format";
constexpr std::string_view kOnly = "ConvertOptions::only";
constexpr std::string_view kKeepFloat = "QuantizeOptions::keep_float";
constexpr std::string_view kIntegerIo = "QuantizeOptions::integer_io";
constexpr std::string_view kRuns = "BenchmarkOptions::runs";
constexpr std::string_view kProfile = "BenchmarkOptions::profile";
}  // namespace option

enum class FrontEnd { kCommand, kC, kPython };

/// `message` with each option under the name that the front end's user knows it by.
std::string respelled(std::string message, FrontEnd front_end);
std::vector<std::string> respelled(std::vector<std::string> messages, FrontEnd front_end);

struct Report;
Report respelled(Report report, FrontEnd front_end);
struct Evaluation;
Evaluation respelled(Evaluation evaluation, FrontEnd front_end);

}  // namespace refcnn
