// An evaluation as text and as JSON.
#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "refcnn/evaluate.hpp"

namespace refcnn {
namespace {

std::string quoted_for_json(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
}

/// With an item on each line.
std::string json_lines(const std::vector<std::string>& items) {
  std::string text;
  for (const std::string& item : items) text += (text.empty() ? "\n    " : ",\n    ") + item;
  return "[" + text + (text.empty() ? "]" : "\n  ]");
}

std::string confusion_json(const Evaluation& evaluation) {
  // The matrix of ImageNet-21k would take a gigabyte.
  constexpr size_t kMostClasses = 5000;
  const size_t classes = evaluation.labels.size();
  if (classes > kMostClasses) return "null";
  std::vector<std::string> rows;
  for (auto cell = evaluation.confusion.begin(); rows.size() < classes;) {
    Shape counts(classes);
    for (; cell != evaluation.confusion.end() && cell->truth == std::ssize(rows); ++cell)
      counts.at(cell->guess) = cell->count;
    std::string row;
    for (const int64_t count : counts) row += (row.empty() ? "" : ", ") + std::to_string(count);
    rows.push_back("[" + row + "]");
  }
  return json_lines(rows);
}

}  // namespace

std::string evaluation_text(const Evaluation& evaluation) {
  constexpr size_t kConfusionsShown = 5;
  std::string text = fmt::format("top-1 {:.2f}%, top-5 {:.2f}% on {} samples",
                                 100 * evaluation.top1, 100 * evaluation.top5, evaluation.samples);
  if (!evaluation.failures.empty())
    text += fmt::format(", without {} that failed", evaluation.failures.size());
  text += "\n";
  if (const auto& other = evaluation.against) {
    text += fmt::format("the other model: top-1 {:.2f}%, top-5 {:.2f}%; the two agree on {:.2f}%\n",
                        100 * other->top1, 100 * other->top5, 100 * other->agreement);
  }
  std::vector<Confusion> wrong = evaluation.confusion;
  std::erase_if(wrong, [](const Confusion& cell) { return cell.truth == cell.guess; });
  std::ranges::stable_sort(wrong, std::greater(), &Confusion::count);
  wrong.resize(std::min(wrong.size(), kConfusionsShown));
  if (!wrong.empty()) text += "the commonest mistakes\n";
  for (const auto& [truth, guess, count] : wrong) {
    text +=
        fmt::format("  {:>{}}  {} taken for {}\n", count, std::to_string(wrong[0].count).size(),
                    printable(evaluation.labels.at(truth)), printable(evaluation.labels.at(guess)));
  }
  return text;
}

std::string evaluation_json(const Evaluation& evaluation) {
  std::string text = fmt::format("{{\n  \"samples\": {},\n  \"top1\": {},\n  \"top5\": {},\n",
                                 evaluation.samples, evaluation.top1, evaluation.top5);
  if (const auto& other = evaluation.against) {
    text += fmt::format(R"(  "against": {{"top1": {}, "top5": {}, "agreement": {}}},)", other->top1,
                        other->top5, other->agreement) +
            "\n";
  }
  std::vector<std::string> labels, mistakes, failures;
  for (const std::string& label : evaluation.labels) labels.push_back(quoted_for_json(label));
  for (const Misclassified& wrong : evaluation.mistakes) {
    mistakes.push_back(fmt::format(
        R"({{"input": {}, "truth": {}, "class": {}, "probability": {:.9g}}})",
        quoted_for_json(wrong.input), wrong.truth, wrong.guess, wrong.guess_probability));
  }
  for (const Error& failure : evaluation.failures) {
    failures.push_back(fmt::format(R"({{"input": {}, "error": {}}})",
                                   quoted_for_json(failure.file()),
                                   quoted_for_json(failure.cause())));
  }
  return text + fmt::format(
                    "  \"labels\": {},\n  \"confusion\": {},\n  \"mistakes\": {},\n  \"failures\": "
                    "{}\n}}\n",
                    json_lines(labels), confusion_json(evaluation), json_lines(mistakes),
                    json_lines(failures));
}

}  // namespace refcnn
