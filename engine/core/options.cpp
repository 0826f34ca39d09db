#include "core/options.hpp"

#include <array>

#include "refcnn/evaluate.hpp"
#include "refcnn/report.hpp"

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
    {option::kCrop, {"--crop", "\"crop\"", "crop="}},
    {option::kLetterbox, {"--letterbox", "\"letterbox\"", "letterbox="}},
    {option::kScale, {"--scale", "\"scale\"", "scale="}},
    {option::kMean, {"--mean", "\"mean\"", "mean="}},
    {option::kStd, {"--std", "\"std\"", "std="}},
    {option::kThreads, {"--threads", "\"threads\"", "threads="}},
    {option::kTop, {"--top", "count", "top="}},
    {option::kLayers, {"--layer", "\"layer\"", "layer="}},
    {option::kDetect, {"--detect", "\"detect\"", "detect="}},
    {option::kSegment, {"--segment", "\"segment\"", "segment="}},
    {option::kConfidence, {"--confidence", "\"confidence\"", "confidence="}},
    {option::kIou, {"--iou", "\"iou\"", "iou="}},
    {option::kTruth, {"--truth", "\"truth\"", "truth="}},
    {option::kLabels, {"--labels", "\"labels\"", "labels="}},
    {option::kMap, {"--map", "\"map\"", "map="}},
    {option::kPartial, {"--partial", "\"partial\"", "partial="}},
    {option::kConvertDType, {"--dtype", "\"dtype\"", "dtype="}},
    {option::kConvertFormat, {"--to", "\"to\"", "to="}},
    {option::kOnly, {"--only", "\"only\"", "only="}},
    {option::kRounding, {"--rounding", "\"rounding\"", "rounding="}},
    {option::kKeepFloat, {"--keep-float", "\"keep-float\"", "keep_float="}},
    {option::kIntegerIo, {"--integer-io", "\"integer-io\"", "integer_io="}},
    {option::kRuns, {"--runs", "\"runs\"", "runs="}},
    {option::kProfile, {"--profile", "\"profile\"", "profile="}},
    {option::kVerifyInputs, {"--input", "\"input\"", "*inputs or picture="}},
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

std::vector<std::string> respelled(std::vector<std::string> messages, FrontEnd front_end) {
  for (std::string& message : messages) message = respelled(std::move(message), front_end);
  return messages;
}

Report respelled(Report report, FrontEnd front_end) {
  report.notes = respelled(std::move(report.notes), front_end);
  for (Finding& finding : report.findings) {
    finding.message = respelled(std::move(finding.message), front_end);
  }
  return report;
}

Evaluation respelled(Evaluation evaluation, FrontEnd front_end) {
  evaluation.notes = respelled(std::move(evaluation.notes), front_end);
  for (Error& failure : evaluation.failures)
    failure = Error(respelled(failure.cause(), front_end), failure.file());
  return evaluation;
}

}  // namespace refcnn
