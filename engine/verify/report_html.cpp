#include <algorithm>
#include <array>
#include <cmath>

#include "core/fail.hpp"
#include "core/html.hpp"
#include "core/text.hpp"
#include "verify/rounding.hpp"
#include "verify/wording.hpp"

namespace refcnn::verify {
namespace {

constexpr std::string_view kHead = R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>refcnn verify</title><style>
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2430; background: #fff;
       max-width: 62rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.35rem; border-left: 6px solid #2b7a4b; padding-left: .8rem }
h1.wrong { border-color: #c0392b } h1.open { border-color: #b7791f }
h2 { font-size: 1.1rem; margin-top: 2rem } h3 { font-size: 1rem; margin-bottom: 0 }
code { background: #eef1f5; padding: 0 .35em; border-radius: 3px; white-space: nowrap }
li { margin: .4rem 0 } .quiet, figcaption { color: #586374 }
table { border-collapse: collapse; width: 100%; font-size: 13px }
th { text-align: left } td, th { padding: 1px 12px 1px 0 }
td.number { white-space: nowrap; font-variant-numeric: tabular-nums }
tr.wrong { color: #c0392b; font-weight: 600 }
.chart { width: 50%; padding: 0; background: linear-gradient(#1c2430, #1c2430) 40% / 1px 100% no-repeat }
.chart div { height: 11px; background: #5d9c76 } .wrong .chart div { background: #c0392b }
th.chart { position: relative; background: none } th.chart span { position: absolute; top: 1px }
.maps { display: flex; gap: 1rem } figure { margin: 0 0 .5rem; flex: 1 }
img { width: 100%; max-height: 20rem; image-rendering: pixelated; border: 1px solid #ccd3dd }
</style></head><body>
)";

/// Blue, green and red: blue below 0, white at 0, red above, and black for NaN and infinity.
std::array<std::uint8_t, 3> colour_of(double value, double range) {
  if (!std::isfinite(value)) return {0, 0, 0};
  const double share = range > 0 ? std::abs(value) / range : 0;
  const auto mixed = [share](double full) { return std::uint8_t(255 + (full - 255) * share); };
  if (value < 0) return {mixed(172), mixed(102), mixed(33)};
  return {mixed(43), mixed(24), mixed(178)};
}

/// As a BMP, which needs no compression.
std::string figure(std::string_view title, const ErrorMaps& maps, const std::vector<double>& values,
                   double range) {
  const int64_t row = round_up(3 * maps.width, 4);
  std::vector<std::uint8_t> file = {'B', 'M'};
  for (const int64_t field : Shape{54 + row * maps.height, 0, 54, 40, maps.width, maps.height,
                                   1 | 24 << 16, 0, 0, 0, 0, 0, 0}) {
    for (int shift = 0; shift < 32; shift += 8) file.push_back(std::uint8_t(field >> shift));
  }
  for (int64_t y = maps.height; y-- > 0;) {
    for (int64_t x = 0; x < maps.width; ++x) {
      for (const std::uint8_t part : colour_of(values[y * maps.width + x], range)) {
        file.push_back(part);
      }
    }
    file.resize(file.size() + row - 3 * maps.width);
  }
  return fmt::format(
      "<figure><img alt=\"{0}\" src=\"data:image/bmp;base64,{1}\">"
      "<figcaption>{0}, within &plusmn;{2:.3g}</figcaption></figure>\n",
      title, base64(file), range);
}

std::string maps_html(const std::string& heading, const ErrorMaps& maps, std::string_view actual) {
  if (maps.expected.empty()) return {};
  std::vector<double> errors = maps.actual;
  for (size_t i = 0; i < errors.size(); ++i) errors[i] -= maps.expected[i];
  const double range = std::max(largest_magnitude(maps.expected), largest_magnitude(maps.actual));
  // A long filter needs the page's whole width.
  const bool is_wide = maps.width > 4 * maps.height && maps.height > 1;
  return fmt::format("<h3>{}</h3><p class=\"quiet\">{}</p><div class=\"{}\">\n{}{}{}</div>\n",
                     html_escaped(heading), html_escaped(maps.caption), is_wide ? "wide" : "maps",
                     figure("Expected", maps, maps.expected, range),
                     figure(actual, maps, maps.actual, range),
                     figure("Difference", maps, errors, largest_magnitude(errors)));
}

std::string matches_html(const std::vector<Match>& matches) {
  if (matches.empty()) return {};
  std::string html =
      "<h2>How the trace was read</h2>\n<table><tr><th>In the "
      "trace</th><th>Layer</th><th>Scale</th><th>Zero point</th></tr>\n";
  for (const Match& match : matches) {
    html += fmt::format("<tr><td>{}</td><td>{}</td>", html_escaped(match.name),
                        html_escaped(match.layer));
    if (match.scale != 0) {
      html += fmt::format(R"(<td class="number">{:.6g}</td><td class="number">{}</td>)",
                          match.scale, match.zero_point);
    }
    html += "</tr>\n";
  }
  return html + "</table>\n";
}

/// Bars from 1e-4 to 1e6 times the bound, which the style sheet draws as a line at 40%.
std::string chart_html(const Report& report) {
  std::string html =
      "<h2>Each layer's error against its rounding bound</h2>\n<table><tr><th>Layer</th>"
      "<th>Max error</th><th>Error / bound</th><th class=\"chart\">"
      "<span style=\"left:0\">1e-4</span><span style=\"left:36%\">bound</span>"
      "<span style=\"left:68%\">1e3</span><span style=\"right:0\">1e6</span></th></tr>\n";
  for (const LayerResult& layer : report.layers) {
    html += fmt::format(
        "<tr class=\"{}\"><td>{}</td><td class=\"number\">{:.1e}</td><td class=\"number\">{:.2g}"
        "</td><td class=\"chart\"><div style=\"width:{:.1f}%\"></div></td></tr>\n",
        layer.ok ? "ok" : "wrong", html_escaped(layer.name), layer.max_abs_error,
        layer.error_over_bound,
        std::clamp(40 + 10 * std::log10(layer.error_over_bound), 0.3, 100.0));
  }
  return html + "</table>\n";
}

}  // namespace
}  // namespace refcnn::verify

namespace refcnn {

std::string report_html(const Report& report) {
  using namespace verify;
  const char* style = !report.findings.empty() ? "wrong" : report.complete() ? "ok" : "open";
  std::string html = fmt::format("{}<h1 class=\"{}\">{}</h1>\n<ul>\n", kHead, style,
                                 html_escaped(verdict_of(report)));
  for (const Finding& group : grouped_findings(report)) {
    html += fmt::format("<li><b>{}</b>: {} <code>{}</code></li>\n", html_escaped(group.layer),
                        html_escaped(group.message), html_escaped(group.cause));
  }
  html += "</ul>\n";
  if (!report.format.empty())
    html += "<p>Number format: <b>" + html_escaped(report.format) + "</b></p>\n";
  std::vector<std::string> notes = report.notes;
  if (std::string fast = fast_path_verdict(report); !fast.empty()) notes.push_back(std::move(fast));
  for (const std::string& note : notes)
    html += "<p class=\"quiet\">" + html_escaped(note) + "</p>\n";
  html += matches_html(report.matches) + chart_html(report);
  std::string maps;
  for (const LayerResult& layer : report.layers) {
    maps += maps_html(layer.name, layer.maps, "Actual") +
            maps_html("The weights that give those values", layer.weights, "Fitted");
  }
  if (!maps.empty()) {
    html +=
        "<h2>The first faulty layers</h2>\n<p class=\"quiet\">Blue is negative, red positive, "
        "and black NaN or infinite.</p>\n" +
        maps;
  }
  return html + "</body></html>\n";
}

}  // namespace refcnn
