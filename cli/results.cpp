#include "results.hpp"

#include <cmath>
#include <nlohmann/json.hpp>

#include "console.hpp"
#include "core/fail.hpp"
#include "core/shape.hpp"
#include "core/text.hpp"

namespace refcnn::cli {
namespace {

/// Nine digits hold any float32, but not every integer.
std::string csv_number(double value) {
  const bool is_whole = value == std::trunc(value) && std::abs(value) < 0x1p63;
  return is_whole ? fmt::format("{:.0f}", value) : fmt::format("{:.9g}", value);
}

/// Quoted, and never a formula to a spreadsheet.
std::string csv_text(const std::string& text) {
  std::string cell = "\"";
  if (text.find_first_of("=+-@") == 0) cell += '\'';
  for (const char letter : printable(text)) cell.append(letter == '"' ? 2 : 1, letter);
  return cell + '"';
}

std::string box_text(const Box& box) {
  return fmt::format("from {:.0f},{:.0f} to {:.0f},{:.0f}", box.left, box.top, box.right,
                     box.bottom);
}

Json box_json(const Box& box) { return {box.left, box.top, box.right, box.bottom}; }

std::string box_cells(const Box& box) {
  return fmt::format("{:.9g},{:.9g},{:.9g},{:.9g}", box.left, box.top, box.right, box.bottom);
}

std::string places_text(const Result& result) {
  std::vector<Row> rows;
  const auto add = [&](const auto& found, double share) {
    rows.push_back({fmt::format("{:6.2f}%", 100 * share), found.label,
                    fmt::format("class {}, {}", found.index, box_text(found.box))});
  };
  for (const Detection& found : result.detections.value_or(std::vector<Detection>()))
    add(found, found.score);
  for (const Region& found : result.regions.value_or(std::vector<Region>()))
    add(found, found.share);
  return rows.empty() ? "  nothing found\n" : table_text(rows, "rll");
}

/// An input in which nothing was found has a row too.
std::string places_csv(const std::vector<Result>& results, bool detects) {
  std::string text = fmt::format("input,class,label,{},left,top,right,bottom,error\n",
                                 detects ? "score" : "share");
  for (const Result& result : results) {
    const size_t before = text.size();
    const auto add = [&](const auto& found, double share) {
      text += fmt::format("{},{},{},{:.9g},{},\n", csv_text(result.input), found.index,
                          csv_text(found.label), share, box_cells(found.box));
    };
    for (const Detection& found : result.detections.value_or(std::vector<Detection>()))
      add(found, found.score);
    for (const Region& found : result.regions.value_or(std::vector<Region>()))
      add(found, found.share);
    if (text.size() == before)
      text += fmt::format("{},,,,,,,,{}\n", csv_text(result.input),
                          result.error.empty() ? "" : csv_text(result.error));
  }
  return text;
}

void add_places(const Result& result, Json& entry) {
  if (result.detections) {
    Json& list = entry["detections"] = Json::array();
    for (const auto& [index, label, score, box] : *result.detections) {
      list.push_back(
          {{"class", index}, {"label", label}, {"score", score}, {"box", box_json(box)}});
    }
  }
  if (result.regions) {
    Json& list = entry["regions"] = Json::array();
    for (const auto& [index, label, pixels, share, box] : *result.regions) {
      list.push_back({{"class", index},
                      {"label", label},
                      {"pixels", pixels},
                      {"share", share},
                      {"box", box_json(box)}});
    }
  }
}

}  // namespace

bool fits_csv(const OutputSummary& output) {
  return !output.top.empty() || element_count(output.shape) == 1;
}

std::string result_text(const Result& result) {
  std::string text = printable(result.input) + "\n";
  if (result.detections || result.regions) return text + places_text(result);
  for (const OutputSummary& output : result.outputs) {
    if (output.top.empty() || result.outputs.size() > 1) {
      text += fmt::format("  {}: {}, min {:.6g}, max {:.6g}, mean {:.6g}\n", printable(output.name),
                          shape_text(output.shape), output.min, output.max, output.mean);
    }
    for (size_t sample = 0; sample < output.top.size(); ++sample) {
      if (output.top.size() > 1) text += fmt::format(" sample {}\n", sample);
      std::vector<Row> rows;
      for (const Guess& guess : output.top[sample]) {
        rows.push_back({fmt::format("{:6.2f}%", 100 * guess.probability), guess.label,
                        fmt::format("class {}, score {:.4f}", guess.index, guess.score)});
      }
      text += table_text(rows, "rll");
    }
  }
  return text;
}

std::string results_csv(const std::vector<Result>& results, const TaskSettings& task) {
  if (task.kind) return places_csv(results, task.detects());
  std::string text = "input,output,sample,rank,class,label,score,probability,error\n";
  for (const Result& result : results) {
    const std::string input = csv_text(result.input);
    if (!result.error.empty()) text += fmt::format("{},,,,,,,,{}\n", input, csv_text(result.error));
    for (const OutputSummary& output : result.outputs) {
      if (output.top.empty()) {
        // One number, as a regression gives, is its own score; more need a tensor file.
        text += fmt::format("{},{},,,,,{},,\n", input, csv_text(output.name),
                            fits_csv(output) ? csv_number(output.mean) : "");
      }
      for (size_t sample = 0; sample < output.top.size(); ++sample) {
        int rank = 0;
        for (const Guess& guess : output.top[sample]) {
          text += fmt::format("{},{},{},{},{},{},{},{:.9g},\n", input, csv_text(output.name),
                              sample, ++rank, guess.index, csv_text(guess.label),
                              csv_number(guess.score), guess.probability);
        }
      }
    }
  }
  return text;
}

std::string results_json(const std::vector<Result>& results) {
  Json json = Json::array();
  for (const Result& result : results) {
    Json& entry = json.emplace_back(Json{{"input", result.input}, {"outputs", Json::array()}});
    if (!result.error.empty()) entry["error"] = result.error;
    add_places(result, entry);
    for (const OutputSummary& output : result.outputs) {
      Json& summary = entry["outputs"].emplace_back(Json{{"name", output.name},
                                                         {"shape", output.shape},
                                                         {"min", output.min},
                                                         {"max", output.max},
                                                         {"mean", output.mean}});
      for (size_t sample = 0; sample < output.top.size(); ++sample) {
        for (const Guess& guess : output.top[sample]) {
          summary["top"].push_back({{"sample", sample},
                                    {"class", guess.index},
                                    {"label", guess.label},
                                    {"score", guess.score},
                                    {"probability", guess.probability}});
        }
      }
    }
  }
  return json_text(json);
}

}  // namespace refcnn::cli
