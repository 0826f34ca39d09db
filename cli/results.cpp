#include "results.hpp"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>
#include <sstream>

#include "console.hpp"
#include "core/bytes.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"
#include "loaders/file.hpp"

namespace refcnn::cli {
namespace {

/// N x classes, with any further axes of size 1.
bool holds_class_scores(const Shape& shape) {
  return shape.size() >= 2 && shape[1] > 1 && element_count(shape) == shape[0] * shape[1];
}

/// Whether the graph has already turned its scores into probabilities.
bool gives_probabilities(const Graph& graph, NodeId id) {
  const Op& op = graph.nodes[id].op;
  const std::string_view name = op_name(op);
  if (std::holds_alternative<Reshape>(op) || name == "identity") {
    return gives_probabilities(graph, graph.nodes[id].inputs[0]);
  }
  return name == "softmax" || name == "sigmoid";
}

std::vector<Guess> best_classes(std::span<const double> scores, bool are_probabilities,
                                const std::vector<std::string>& labels, int top) {
  Shape order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  // NaN sorts first, as in torch.topk, so that it is seen.
  const auto rank = [&](int64_t i) { return std::isnan(scores[i]) ? HUGE_VAL : scores[i]; };
  std::stable_sort(order.begin(), order.end(), [&](auto a, auto b) { return rank(a) > rank(b); });
  const auto weight = [&](double score) { return std::exp(score - scores[order[0]]); };
  double total = 0;
  for (const double score : scores) total += weight(score);
  std::vector<Guess> guesses;
  for (const int64_t i : std::span(order).first(std::min<size_t>(top, order.size()))) {
    guesses.push_back({i, labels.size() == scores.size() ? labels[i] : "", scores[i],
                       are_probabilities ? scores[i] : weight(scores[i]) / total});
  }
  return guesses;
}

/// Quoted, and never a formula to a spreadsheet.
std::string csv_text(const std::string& text) {
  std::string cell = "\"";
  if (text.find_first_of("=+-@") == 0) cell += '\'';
  for (const char letter : printable(text)) cell.append(letter == '"' ? 2 : 1, letter);
  return cell + '"';
}

}  // namespace

std::vector<std::string> read_labels(const std::string& path) {
  const Bytes content = read_file(path);
  std::string_view text = as_text(content.view);
  if (text.find('\0') != text.npos) throw Error("it is not UTF-8 text", path);
  if (const Json json = Json::parse(text, nullptr, false); json.is_structured()) {
    const auto is_text = [](const Json& item) { return item.is_string(); };
    if (json.is_array() && std::all_of(json.begin(), json.end(), is_text)) return json;
    throw Error("labels in JSON must be a list of strings", path);
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  std::string unified(text);
  std::replace(unified.begin(), unified.end(), '\r', '\n');
  std::istringstream lines(unified);
  std::vector<std::string> labels;
  for (std::string line; std::getline(lines, line);) {
    line.erase(line.find_last_not_of(" \t") + 1);
    if (!line.empty()) labels.push_back(line);
  }
  if (labels.empty()) throw Error("it holds no labels", path);
  return labels;
}

Result summarize(const std::string& input, const Graph& graph, const std::vector<Tensor>& outputs,
                 const std::vector<std::string>& labels, int top) {
  Result result{input};
  bool labels_fit = labels.empty();
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Shape& shape = outputs[i].shape();
    const std::vector<double> values = outputs[i].to_vector<double>();
    const auto [min, max] = std::minmax_element(values.begin(), values.end());
    const double mean = std::accumulate(values.begin(), values.end(), 0.0) / double(values.size());
    OutputSummary summary{graph.outputs[i].name, shape, *min, *max, mean};
    labels_fit |= shape.size() > 1 && shape[1] == std::ssize(labels);
    for (int64_t sample = 0; holds_class_scores(shape) && sample < shape[0]; ++sample) {
      summary.top.push_back(best_classes(std::span(values).subspan(sample * shape[1], shape[1]),
                                         gives_probabilities(graph, graph.outputs[i].node), labels,
                                         top));
    }
    result.outputs.push_back(std::move(summary));
  }
  if (!labels_fit) {
    fail("there are {} labels, but the model's output is {}", labels.size(),
         shape_text(outputs[0].shape()));
  }
  return result;
}

std::string result_text(const Result& result) {
  std::string text = printable(result.input) + "\n";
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

std::string results_csv(const std::vector<Result>& results) {
  std::string text = "input,output,sample,rank,class,label,score,probability,error\n";
  for (const Result& result : results) {
    const std::string input = csv_text(result.input);
    if (!result.error.empty()) text += fmt::format("{},,,,,,,,{}\n", input, csv_text(result.error));
    for (const OutputSummary& output : result.outputs) {
      if (output.top.empty()) {
        // One number, as a regression gives, is its own score; more need a tensor file.
        const bool single = element_count(output.shape) == 1;
        text += fmt::format("{},{},,,,,{},,\n", input, csv_text(output.name),
                            single ? fmt::format("{:.9g}", output.mean) : "");
      }
      for (size_t sample = 0; sample < output.top.size(); ++sample) {
        int rank = 0;
        for (const Guess& guess : output.top[sample]) {
          text += fmt::format("{},{},{},{},{},{},{:.9g},{:.9g},\n", input, csv_text(output.name),
                              sample, ++rank, guess.index, csv_text(guess.label), guess.score,
                              guess.probability);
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
