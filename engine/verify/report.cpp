#include "refcnn/report.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/fail.hpp"
#include "core/shape.hpp"
#include "core/text.hpp"
#include "verify/wording.hpp"

namespace refcnn::verify {

namespace {

/// For a trace in which nothing is wrong, but an output is missing.
std::string partial_verdict(const Report& report) {
  std::string text = report.last_confirmed.empty()
                         ? "The trace shows nothing about the port."
                         : fmt::format("No mistake was found as far as {}.", report.last_confirmed);
  constexpr size_t kMostNamed = 3;
  for (const auto& [layer, reason] :
       std::span(report.missing).first(std::min(report.missing.size(), kMostNamed))) {
    text += fmt::format(" The output {} was not checked: {}.", layer, reason);
  }
  if (report.missing.size() > kMostNamed) {
    text += fmt::format(" Nor were {} more outputs.", report.missing.size() - kMostNamed);
  }
  return text;
}

}  // namespace

std::string verdict_of(const Report& report) {
  const size_t count = report.layers.size();
  const auto failed = std::ranges::count(report.layers, false, &LayerResult::ok);
  if (failed > 0) {
    return fmt::format("The port is wrong in {} of {} layer{} compared. {} {}.", failed, count,
                       count == 1 ? "" : "s",
                       report.findings.front().is_located ? "The first to go wrong is"
                                                          : "The first fault lies at or before",
                       report.findings.front().layer);
  }
  if (!report.complete()) return partial_verdict(report);
  return fmt::format("The port is right{}: {} only by {}.",
                     report.trusted.empty() ? "" : " after " + listed(report.trusted, 3),
                     count == 1 ? "the one layer compared differs"
                                : fmt::format("all {} layers compared differ", count),
                     report.format.empty() ? "rounding" : "the rounding of " + report.format);
}

std::string match_text(const Match& match) {
  std::string text =
      match.name == match.layer ? match.name : fmt::format("{} is {}", match.name, match.layer);
  if (match.scale != 0)
    text += fmt::format(", with scale {:.6g} and zero point {}", match.scale, match.zero_point);
  return text;
}

std::string fast_path_verdict(const Report& report) {
  double error = 0;
  for (const LayerResult& output : report.fast_path) {
    if (!output.ok) return {};
    error = std::max(error, output.max_abs_error);
  }
  if (report.fast_path.empty()) return {};
  return fmt::format("refcnn's own fast back end agrees with its reference to {:.1e}.", error);
}

std::vector<Finding> grouped_findings(const Report& report) {
  std::vector<Finding> groups;
  std::vector<int> others;
  for (const Finding& finding : report.findings) {
    const auto group = std::find_if(groups.begin(), groups.end(), [&](const Finding& first) {
      return first.cause == finding.cause && first.message == finding.message;
    });
    if (group != groups.end()) {
      ++others[group - groups.begin()];
    } else {
      groups.push_back(finding);
      others.push_back(0);
    }
  }
  for (size_t i = 0; i < groups.size(); ++i) {
    if (others[i] > 0) groups[i].layer += fmt::format(" and {} more", others[i]);
  }
  return groups;
}

}  // namespace refcnn::verify

namespace refcnn {

std::string report_text(const Report& report) {
  size_t width = 5;
  for (const LayerResult& layer : report.layers) {
    width = std::max(width, std::min<size_t>(printable(layer.name).size(), 60));
  }
  std::string text;
  for (const Match& match : report.matches) text += printable(verify::match_text(match)) + "\n";
  text += text.empty() ? "" : "\n";
  text += fmt::format("{:<{}}  {:>9}  {:>11}\n", "layer", width, "max error", "error/bound");
  for (const LayerResult& layer : report.layers) {
    text += fmt::format("{:<{}}  {:>9.1e}  {:>11.2g}  {}\n", printable(layer.name), width,
                        layer.max_abs_error, layer.error_over_bound, layer.ok ? "ok" : "WRONG");
  }
  text += "\n";
  if (const std::string fast = verify::fast_path_verdict(report); !fast.empty())
    text += fast + "\n";
  text += printable(verify::verdict_of(report)) + "\n";
  for (const Finding& group : verify::grouped_findings(report)) {
    text += fmt::format("\n{}: {} [{}]\n", printable(group.layer), printable(group.message),
                        group.cause);
  }
  return text;
}

std::string report_json(const Report& report) {
  using Json = nlohmann::ordered_json;
  const auto results = [](const std::vector<LayerResult>& layers) {
    Json list = Json::array();
    for (const LayerResult& layer : layers) {
      list.push_back({{"name", layer.name},
                      {"ok", layer.ok},
                      {"max_abs_error", layer.max_abs_error},
                      {"error_over_bound", layer.error_over_bound}});
    }
    return list;
  };
  Json findings = Json::array();
  for (const Finding& finding : report.findings) {
    findings.push_back(
        {{"layer", finding.layer}, {"cause", finding.cause}, {"message", finding.message}});
  }
  Json missing = Json::array();
  for (const MissingOutput& output : report.missing) {
    missing.push_back({{"layer", output.layer}, {"reason", output.reason}});
  }
  Json matches = Json::array();
  for (const Match& match : report.matches) {
    matches.push_back({{"name", match.name}, {"layer", match.layer}});
    if (match.scale != 0)
      matches.back().update({{"scale", match.scale}, {"zero_point", match.zero_point}});
  }
  const Json json = {{"ok", report.ok()},
                     {"complete", report.complete()},
                     {"missing", missing},
                     {"layers", results(report.layers)},
                     {"findings", findings},
                     {"fast_path", results(report.fast_path)},
                     {"notes", report.notes},
                     {"matches", matches},
                     {"format", report.format.empty() ? Json() : Json(report.format)}};
  return json.dump(2, ' ', true, Json::error_handler_t::replace) + "\n";
}

}  // namespace refcnn
