// An evaluation as one page that needs no other file.
#include <algorithm>
#include <cmath>
#include <map>

#include "core/fail.hpp"
#include "core/html.hpp"
#include "loaders/pictures.hpp"
#include "refcnn/evaluate.hpp"

namespace refcnn {
namespace {

constexpr std::string_view kEvaluationHead = R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>refcnn eval</title><style>
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2430; background: #fff;
       max-width: 62rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.35rem; border-left: 6px solid #2166ac; padding-left: .8rem }
h2 { font-size: 1.1rem; margin: 2rem 0 0 } h2 + p { margin-top: 0 } .quiet { color: #586374 }
.scroll { overflow-x: auto }
table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums }
td, th { white-space: nowrap; font-weight: 400; padding: 3px 5px; text-align: right }
td.cell { min-width: 1.4rem; text-align: center; border: 1px solid #e3e7ee }
th div { max-inline-size: 11rem; overflow: hidden; text-overflow: ellipsis }
thead th { vertical-align: bottom }
thead div { writing-mode: vertical-rl; rotate: 180deg; margin: auto }
.gallery { display: grid; grid-template-columns: repeat(auto-fill, minmax(9rem, 1fr)); gap: 1rem }
figure { margin: 0; font-size: 13px; line-height: 1.35 } .wrong { color: #b2182b }
img { width: 100%; aspect-ratio: 1; object-fit: contain; background: #eef1f5 }
img.tiny { image-rendering: pixelated }
</style></head><body>
)";

struct ClassTally {
  int64_t samples = 0, right = 0, confused = 0;
};

/// Green where the class is the true one and red elsewhere, deeper for more of the row's samples.
std::string matrix_cell(int64_t count, int64_t samples, bool is_right) {
  if (count == 0) return "<td class=\"cell\"></td>";
  const double depth = 0.08 + 0.55 * std::sqrt(double(count) / double(samples));
  return fmt::format(R"html(<td class="cell" style="background: rgba({}, {:.2f})">{}</td>)html",
                     is_right ? "43, 150, 85" : "214, 47, 39", depth, count);
}

std::string confusion_section(const Evaluation& evaluation) {
  constexpr size_t kMostShown = 20;
  std::map<int64_t, ClassTally> tallies;
  std::map<std::pair<int64_t, int64_t>, int64_t> cells;
  for (const auto& [truth, guess, count] : evaluation.confusion) {
    cells[{truth, guess}] = count;
    tallies[truth].samples += count;
    (truth == guess ? tallies[truth].right : tallies[truth].confused) += count;
    tallies[guess].confused += truth == guess ? 0 : count;
  }
  Shape shown;
  for (const auto& entry : tallies) shown.push_back(entry.first);
  std::ranges::stable_sort(shown, std::greater(),
                           [&](int64_t index) { return tallies[index].confused; });
  shown.resize(std::min(shown.size(), kMostShown));
  std::ranges::sort(shown);

  std::string html =
      "<h2>Confusion</h2>\n<p class=\"quiet\">Each row is a true class, and each column is the "
      "model's answer.";
  if (shown.size() < tallies.size())
    html += fmt::format(" These are the {} of {} classes that it confuses most.", shown.size(),
                        tallies.size());
  const auto heading = [&](int64_t index) {
    return fmt::format(R"(<th title="{0}"><div>{0}</div></th>)",
                       html_escaped(evaluation.labels.at(index)));
  };
  html += "</p>\n<div class=\"scroll\"><table><thead><tr><th></th>";
  for (const int64_t guess : shown) html += heading(guess);
  html += "<th>Samples</th><th>Right</th></tr></thead>\n";
  for (const int64_t truth : shown) {
    const ClassTally& tally = tallies[truth];
    html += "<tr>" + heading(truth);
    for (const int64_t guess : shown)
      html += matrix_cell(cells[{truth, guess}], tally.samples, truth == guess);
    html +=
        fmt::format("<td>{}</td><td>{}</td></tr>\n", tally.samples,
                    tally.samples > 0
                        ? fmt::format("{:.1f}%", 100 * double(tally.right) / double(tally.samples))
                        : "");
  }
  return html + "</table></div>\n";
}

std::string mistake_figure(const Misclassified& wrong, const std::vector<std::string>& labels) {
  constexpr int64_t kTiny = 64;
  std::string html = "<figure>";
  if (!wrong.picture.pixels.empty()) {
    const std::string png = encode_png(wrong.picture);
    html += fmt::format(R"(<img alt="{}" class="{}" src="data:image/png;base64,{}">)",
                        html_escaped(wrong.input),
                        std::max(wrong.picture.width, wrong.picture.height) <= kTiny ? "tiny" : "",
                        base64({reinterpret_cast<const std::uint8_t*>(png.data()), png.size()}));
  }
  return html + fmt::format(
                    "<figcaption><b>{}</b> {:.1f}%<br><span class=\"wrong\">taken for <b>{}</b> "
                    "{:.1f}%</span><br><span class=\"quiet\">{}</span></figcaption></figure>\n",
                    html_escaped(labels.at(wrong.truth)), 100 * wrong.truth_probability,
                    html_escaped(labels.at(wrong.guess)), 100 * wrong.guess_probability,
                    html_escaped(wrong.input));
}

std::string failures_section(const std::vector<Error>& failures) {
  constexpr size_t kMostShown = 100;
  if (failures.empty()) return {};
  std::string html = "<h2 id=\"failed\">Inputs that failed</h2>\n<ul>\n";
  for (size_t i = 0; i < std::min(failures.size(), kMostShown); ++i)
    html += "<li>" + html_escaped(failures[i].what()) + "</li>\n";
  if (failures.size() > kMostShown)
    html += fmt::format("<li>and {} more</li>\n", failures.size() - kMostShown);
  return html + "</ul>\n";
}

}  // namespace

std::string evaluation_html(const Evaluation& evaluation) {
  std::string html(kEvaluationHead);
  html += fmt::format(
      "<h1>{:.2f}% of {} samples are right</h1>\n<p>For {:.2f}%, the true class is among the best "
      "five.",
      100 * evaluation.top1, evaluation.samples, 100 * evaluation.top5);
  if (!evaluation.failures.empty()) {
    html += fmt::format(" The figures leave out <a href=\"#failed\">{} that failed</a>.",
                        evaluation.failures.size());
  }
  html += "</p>\n";
  if (const auto& other = evaluation.against) {
    html += fmt::format(
        "<p>The other model gets <b>{:.2f}%</b> right, and {:.2f}% among five. The two give the "
        "same class for {:.2f}% of the samples.</p>\n",
        100 * other->top1, 100 * other->top5, 100 * other->agreement);
  }
  for (const std::string& note : evaluation.notes)
    html += "<p class=\"quiet\">Note: " + html_escaped(note) + "</p>\n";
  html += confusion_section(evaluation);
  if (!evaluation.mistakes.empty()) {
    html +=
        "<h2>The worst mistakes</h2>\n<p class=\"quiet\">Here the model thought the true class "
        "least likely. Some may be labelled wrongly.</p>\n<div class=\"gallery\">\n";
    for (const Misclassified& wrong : evaluation.mistakes)
      html += mistake_figure(wrong, evaluation.labels);
    html += "</div>\n";
  }
  return html + failures_section(evaluation.failures) + "</body></html>\n";
}

}  // namespace refcnn
