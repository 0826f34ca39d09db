// Mistakes in an input that can be measured without knowing how it was prepared.
#include <algorithm>
#include <numeric>

#include "core/fail.hpp"
#include "verify/fit/site.hpp"

namespace refcnn::verify {
namespace {

constexpr Cause kDecoding = Cause::kInputDecoding;
/// Longer than the header of any picture or sound file.
constexpr int64_t kLongestHeader = 128;

/// An input as channels of rows of columns, whichever axis holds the channels.
class Planes {
 public:
  explicit Planes(const Site& site) : site_(site), view_(site.channels()) {
    const Shape& shape = site.expected.shape;
    is_interleaved_ = view_.inner == 1 && shape.size() > 2;
    pixels = site.expected.size() / view_.size / (shape.size() > 1 ? shape[0] : 1);
    channels = view_.size;
    if (pixels == 1) std::swap(pixels, channels), is_interleaved_ = false;
    width = shape.size() == 4 ? shape[is_interleaved_ ? 2 : 3] : pixels;
  }

  int64_t channel_of(int64_t i) const {
    return is_interleaved_ ? i % channels : i / pixels % channels;
  }
  int64_t pixel_of(int64_t i) const { return is_interleaved_ ? i / channels % pixels : i % pixels; }

  /// In the sample of element `i`; NaN outside it.
  double at(int64_t i, int64_t channel, int64_t pixel) const {
    if (pixel < 0 || pixel >= pixels) return NAN;
    return site_
        .expected[i - i % (channels * pixels) +
                  (is_interleaved_ ? pixel * channels + channel : channel * pixels + pixel)];
  }

  /// The element at this place of the sample's bytes, where those are pixels or else planes.
  double at_place(int64_t i, int64_t place, bool interleaved) const {
    if (place < 0 || place >= channels * pixels) return NAN;
    return interleaved ? at(i, place % channels, place / channels)
                       : at(i, place / pixels, place % pixels);
  }

  int64_t place_of(int64_t i, bool interleaved) const {
    return interleaved ? pixel_of(i) * channels + channel_of(i)
                       : channel_of(i) * pixels + pixel_of(i);
  }

  int64_t channels, pixels, width;

 private:
  const Site& site_;
  AxisView view_;
  bool is_interleaved_;
};

using Source = std::function<double(int64_t)>;

/// The slope and the offset of each channel from `source` to the port's values.
std::vector<std::vector<double>> channel_lines(const Site& site, const Planes& planes,
                                               const Source& source) {
  // Enough to fit two numbers, from all over a picture.
  const int64_t step = site.expected.size() / 4096 | 1;
  std::vector<std::vector<double>> values(planes.channels), targets(planes.channels), lines;
  for (int64_t i = 0; i < site.expected.size();
       i += std::gcd(step, planes.channels) == 1 ? step : 1) {
    values[planes.channel_of(i)].push_back(source(i));
    targets[planes.channel_of(i)].push_back(site.observed[i]);
  }
  for (int64_t c = 0; c < planes.channels; ++c) {
    lines.push_back(
        fitted_weights({values[c], std::vector<double>(values[c].size(), 1)}, targets[c]));
    if (lines.back().empty()) return {};
  }
  return lines;
}

/// A value that lands in another channel gets that one's mean and deviation.
void offer_renormalised(const Site& site, const Planes& planes, Cause cause,
                        const std::string& message, const Source& source, Proposals& proposals) {
  const auto lines = channel_lines(site, planes, source);
  if (lines.empty() ||
      std::ranges::any_of(lines, [](const auto& line) { return !(line[0] > 0.2 && line[0] < 5); }))
    return;
  proposals.offer(cause, message, [planes, lines, source](int64_t i) {
    return source(i) * lines[planes.channel_of(i)][0] + lines[planes.channel_of(i)][1];
  });
}

void propose_scales(const Site& site, const Planes& planes, Proposals& proposals) {
  const Array& right = site.expected;
  const auto lines = channel_lines(site, planes, [&](int64_t i) { return right[i]; });
  for (const double factor : {255.0, 256.0, 32767.0, 32768.0}) {
    for (const double slope : {factor, 1 / factor}) {
      if (lines.empty() || std::ranges::any_of(lines, [&](const auto& line) {
            return std::abs(line[0] / slope - 1) > 1e-5;
          }))
        continue;
      proposals.offer(Cause::kInputScale,
                      fmt::format("the input is {} times too {}; divide it by {} {}.", factor,
                                  slope > 1 ? "large" : "small", factor,
                                  slope > 1 ? "before any mean is subtracted" : "only once"),
                      [&right, planes, lines](int64_t i) {
                        return right[i] * lines[planes.channel_of(i)][0] +
                               lines[planes.channel_of(i)][1];
                      });
    }
  }
}

/// Above or below one level, every value of a channel moves by the same amount.
void propose_signs(const Site& site, const Planes& planes, Proposals& proposals) {
  const Array& right = site.expected;
  for (const double direction : {1.0, -1.0}) {
    std::vector<double> levels(planes.channels, HUGE_VAL), jumps(planes.channels);
    bool has_right = false;
    int64_t wrong = 0;
    for (int64_t i = 0; i < right.size(); ++i) {
      const int64_t c = planes.channel_of(i);
      has_right |= site.is_seen(i) && !site.is_wrong(i);
      wrong += site.is_wrong(i) ? 1 : 0;
      if (site.is_wrong(i))
        levels[c] = std::min(levels[c], direction * right[i]),
        jumps[c] = site.observed[i] - right[i];
    }
    // A wrap moves a value by the type's whole range, where saturation moves it a little.
    const auto [least, greatest] = std::ranges::minmax(right.values);
    const auto is_wrap = [&, least_jump = 0.5 * (greatest - least)](double jump) {
      return jump == 0 || -jump * direction > least_jump;
    };
    if (!has_right || wrong < 4 * planes.channels || !std::ranges::all_of(jumps, is_wrap)) continue;
    proposals.offer(kDecoding,
                    direction > 0
                        ? "the bytes are read as signed, so those above 127 turn negative; read "
                          "them as uint8_t."
                        : "the samples are read as unsigned, so negative ones turn large.",
                    [&right, planes, levels, jumps, direction](int64_t i) {
                      return right[i] + (direction * right[i] >= levels[planes.channel_of(i)]
                                             ? jumps[planes.channel_of(i)]
                                             : 0);
                    });
  }
}

void propose_orientations(const Planes& planes, Proposals& proposals) {
  const int64_t width = planes.width, height = planes.pixels / width;
  constexpr const char* kNames[] = {"",
                                    "is mirrored from left to right",
                                    "is upside down, as the rows of a BMP file are",
                                    "is turned by 180 degrees",
                                    "has its rows and columns swapped",
                                    "is turned by 90 degrees",
                                    "is turned by 90 degrees",
                                    "is turned and mirrored"};
  for (int turn = 1; turn < (height > 1 ? 8 : 2); ++turn) {
    proposals.offer(kDecoding, fmt::format("the input {}; check its orientation.", kNames[turn]),
                    [=](int64_t i) {
                      const int64_t pixel = planes.pixel_of(i);
                      const int64_t y = (turn & 4) != 0 ? pixel % height : pixel / width,
                                    x = (turn & 4) != 0 ? pixel / height : pixel % width;
                      return planes.at(i, planes.channel_of(i),
                                       ((turn & 2) != 0 ? height - 1 - y : y) * width +
                                           ((turn & 1) != 0 ? width - 1 - x : x));
                    });
  }
}

void propose_offsets(const Site& site, const Planes& planes, Proposals& proposals) {
  for (int64_t distance = 1; distance <= std::min(kLongestHeader, planes.pixels / 4); ++distance) {
    for (const int64_t shift : {-distance, distance}) {
      const std::string message =
          fmt::format("the input is read {} values too {}; check the size of the file's header.",
                      distance, shift < 0 ? "early" : "late");
      for (const bool interleaved : {true, false}) {
        const Source source = [=](int64_t i) {
          return planes.at_place(i, planes.place_of(i, interleaved) + shift, interleaved);
        };
        const bool changes_channel = interleaved && distance % planes.channels != 0;
        changes_channel ? offer_renormalised(site, planes, kDecoding, message, source, proposals)
                        : proposals.offer(kDecoding, message, source);
      }
    }
  }
}

}  // namespace

void propose_inputs(const Site& site, Proposals& proposals) {
  if (!std::holds_alternative<Input>(site.node().op) || site.expected.shape.empty()) return;
  const Planes planes(site);
  propose_scales(site, planes, proposals);
  propose_signs(site, planes, proposals);
  propose_orientations(planes, proposals);
  for (const bool interleaved : {true, false}) {
    proposals.offer(
        Cause::kInputLayout,
        interleaved ? "the channels are interleaved, but the model takes one after another."
                    : "the channels come one after another, but the model takes them interleaved.",
        [=](int64_t i) {
          return planes.at_place(i, planes.place_of(i, !interleaved), interleaved);
        });
  }
  if (planes.channels == 3) {
    offer_renormalised(
        site, planes, Cause::kChannelsSwapped, "red and blue are swapped.",
        [=](int64_t i) { return planes.at(i, 2 - planes.channel_of(i), planes.pixel_of(i)); },
        proposals);
  }
  constexpr int64_t kMostChannels = 16;
  if (planes.channels <= kMostChannels) propose_offsets(site, planes, proposals);
}

}  // namespace refcnn::verify
