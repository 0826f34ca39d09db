// Searching a layer's loops: each stride, offset and bound in turn is replaced by another number
// that a port's author had at hand.
#include <algorithm>
#include <set>

#include "core/fail.hpp"
#include "verify/fit/loop_nest.hpp"

namespace refcnn::verify {
namespace {

constexpr Cause kIndex = Cause::kIndexArithmetic;
constexpr Cause kMissing = Cause::kTermsMissing;

template <class Owner>
struct LoopNumber {
  int64_t Owner::*field;
  Cause cause;
  /// With a place for the port's number, and then one for the right one.
  const char* text;
  /// Whether it is a count that can only be a little off, and not another size.
  bool is_small = false;
};

constexpr LoopNumber<LoopAxis> kAxisNumbers[] = {
    {&LoopAxis::stride, kIndex, "its window moves by {} along {}, where the stride is {}", true},
    {&LoopAxis::dilation, kIndex, "its taps are {} apart along {}, where the dilation is {}", true},
    {&LoopAxis::padding, kIndex,
     "it subtracts {} from its positions along {}, where the padding is {}", true},
    {&LoopAxis::low, kIndex, "it takes the input to start at {} along {}, and not at {}", true},
    {&LoopAxis::first_tap, kMissing,
     "its loop over the kernel starts at {} along {}, and not at {}", true},
    {&LoopAxis::taps, kMissing, "it takes {} taps along {}, where the window has {}", true},
    {&LoopAxis::high, kIndex, "it takes the input to end at {} along {}, and not at {}"},
    {&LoopAxis::input_step, kIndex,
     "it steps through the input by {} along {}, where that must be {}"},
    {&LoopAxis::weight_step, kIndex,
     "it steps through the weights by {} along {}, where that must be {}"},
};

constexpr LoopNumber<LoopNest> kNestNumbers[] = {
    {&LoopNest::bias_step, Cause::kBiasWrong,
     "it steps through the bias by {} for each output channel, where that must be {}", true},
    {&LoopNest::bias_count, Cause::kBiasWrong, "it adds the bias {} times, where that must be {}"},
    {&LoopNest::last_channel, kMissing, "it sums {} input channels, where there are {}"},
    {&LoopNest::first_channel, kMissing,
     "its loop over the input channels starts at {}, and not at {}", true},
    {&LoopNest::group_step, kIndex,
     "each group's inputs start {} channels after the last one's, where that must be {}"},
    {&LoopNest::channel_step, kIndex,
     "it steps through the input by {} for each channel, where that must be {}"},
    {&LoopNest::filter_step, kIndex,
     "it steps through the weights by {} for each output channel, where that must be {}"},
    {&LoopNest::weight_channel_step, kIndex,
     "it steps through the weights by {} for each input channel, where that must be {}"},
    {&LoopNest::input_offset, kIndex, "it reads its input from element {} on, and not from {}"},
    {&LoopNest::divisor, Cause::kOperationWrong, "it divides by {}, where that must be {}"},
};

class LoopSearch {
 public:
  LoopSearch(LoopNest right, Proposals& proposals)
      : right_(std::move(right)), proposals_(proposals) {
    const LoopAxis &rows = right_.rows, &columns = right_.columns;
    for (const LoopAxis* axis : {&rows, &columns}) {
      lengths_.insert({axis->size, axis->outputs, axis->outputs * axis->stride,
                       axis->size + 2 * axis->padding, axis->size - 1, axis->size + 1, axis->taps});
    }
    sizes_ = lengths_;
    sizes_.insert(
        {0, 1, 2, right_.channels, right_.filters, right_.last_channel, right_.filters_in_group});
    for (const int64_t a : std::set(sizes_)) {
      for (const int64_t b : {rows.size, columns.size, rows.outputs, columns.outputs, columns.taps,
                              right_.weight_channel_step, right_.last_channel})
        sizes_.insert(a * b);
    }
  }

  void run() {
    if (right_.kind == LoopNest::kProduct) try_accumulators();
    try_tails();
    for (const auto& number : kAxisNumbers) try_on_axes(number);
    try_input_sizes();
    for (const auto& number : kNestNumbers) {
      for (const int64_t value : values_for(right_.*number.field, number.is_small)) {
        // More channels than there are would only read past the buffers, for a long time.
        if (number.field == &LoopNest::last_channel && (value < 1 || value > right_.last_channel))
          continue;
        LoopNest nest = right_;
        nest.*number.field = value;
        offer(number.cause, fmt::format(fmt::runtime(number.text), value, right_.*number.field),
              nest);
      }
    }
    try_checks();
    try_centred_windows();
    try_other_corners();
  }

 private:
  void try_accumulators() {
    LoopNest nest = right_;
    nest.sums_in_integers = true;
    offer(Cause::kAccumulator,
          "its sum is cut to a whole number after each term; declare the accumulator as a float",
          nest);
    if (right_.last_channel == 1) return;
    nest = right_;
    nest.first_channel = right_.last_channel - 1;
    offer(
        Cause::kAccumulator,
        "only the last input channel counts; add each channel's part to the sum, with += and not =",
        nest);
  }

  void offer(Cause cause, const std::string& message, const LoopNest& nest) {
    proposals_.offer(cause, message + ".", nest);
  }

  std::set<int64_t> values_for(int64_t right, bool is_small) const {
    std::set<int64_t> values = is_small ? std::set<int64_t>{0, 1, 2, 2 * right, -right} : sizes_;
    values.insert({right - 1, right + 1});
    values.erase(right);
    return values;
  }

  void try_on_axes(const LoopNumber<LoopAxis>& number) {
    const bool has_rows = right_.rows.size > 1 || right_.rows.taps > 1;
    if (!has_rows && right_.columns.size == 1) return;
    const auto try_with = [&](std::optional<int64_t> rows, std::optional<int64_t> columns) {
      LoopNest nest = right_;
      nest.rows.*number.field = rows.value_or(right_.rows.*number.field);
      nest.columns.*number.field = columns.value_or(right_.columns.*number.field);
      const char* along = !has_rows ? "its axis" : !rows ? "x" : columns ? "both axes" : "y";
      offer(number.cause,
            fmt::format(fmt::runtime(number.text), columns ? *columns : *rows, along,
                        (columns ? right_.columns : right_.rows).*number.field),
            nest);
    };
    const int64_t own = right_.columns.*number.field, other = right_.rows.*number.field;
    for (const int64_t value : values_for(own, number.is_small)) {
      if (has_rows && (number.is_small || std::abs(value - own) == 1))
        try_with(other + value - own, value);
      try_with({}, value);
    }
    for (const int64_t value : has_rows ? values_for(other, number.is_small) : std::set<int64_t>())
      try_with(value, {});
    if (!has_rows || own == other) return;
    LoopNest nest = right_;
    std::swap(nest.rows.*number.field, nest.columns.*number.field);
    offer(number.cause,
          "x and y are mixed up: " + fmt::format(fmt::runtime(number.text), other, "x", own), nest);
  }

  /// A port that works its padding out from the window gets both wrong together.
  void try_centred_windows() {
    for (const int64_t dilation : values_for(right_.columns.dilation, true)) {
      LoopNest nest = right_;
      for (LoopAxis* axis : {&nest.rows, &nest.columns}) {
        axis->padding += (dilation - axis->dilation) * (axis->taps - 1) / 2;
        axis->dilation = dilation;
      }
      offer(
          kIndex,
          fmt::format("its taps are {} apart around the window's centre, where the dilation is {}",
                      dilation, right_.columns.dilation),
          nest);
    }
  }

  void try_other_corners() {
    for (const int64_t top : values_for(right_.rows.padding, true)) {
      for (const int64_t left : values_for(right_.columns.padding, true)) {
        LoopNest nest = right_;
        nest.rows.padding = top, nest.columns.padding = left;
        offer(kIndex,
              fmt::format("it subtracts {} from its rows and {} from its columns, where the "
                          "padding is {} and {}",
                          top, left, right_.rows.padding, right_.columns.padding),
              nest);
      }
    }
  }

  void try_input_sizes() {
    for (const int64_t height : right_.rows.size > 1 ? lengths_ : std::set<int64_t>{1}) {
      for (const int64_t width : lengths_) {
        if (right_.columns.size == 1 || height < 1 || width < 1) continue;
        LoopNest nest = right_;
        nest.set_input_size(height, width);
        offer(kIndex,
              fmt::format("it takes its input to be {} high and {} wide, but that is {} by {}",
                          height, width, right_.rows.size, right_.columns.size),
              nest);
      }
    }
  }

  void try_checks() {
    constexpr std::pair<LoopNest::Checks, const char*> kChecks[] = {
        {LoopNest::kFlatIndex,
         "only the flat index is checked, so the padding at the sides reads the next row; check "
         "the row and the column apart"},
        {LoopNest::kRowsOnly,
         "the column is not checked, so the padding at the sides reads the next row"},
        {LoopNest::kNoCheck,
         "no position is checked, so the padding reads whatever lies beside the input"}};
    for (const auto& [checks, message] : kChecks) {
      LoopNest nest = right_;
      nest.checks = checks;
      offer(kIndex, message, nest);
    }
  }

  /// A loop that is unrolled, or done in vectors, with nothing after it for the rest.
  void try_tails() {
    for (const int64_t width : {2, 4, 8, 16, 32}) {
      for (const auto field : {&LoopNest::terms, &LoopNest::last_channel}) {
        const int64_t count = field == &LoopNest::terms ? right_.filter_step : right_.last_channel;
        if (count % width == 0 || count < width) continue;
        LoopNest nest = right_;
        nest.*field = count - count % width;
        offer(kMissing,
              fmt::format("it leaves out the last {} of {} {}, as a loop in steps of {} does; add "
                          "the rest after it",
                          count % width, count,
                          field == &LoopNest::terms ? "terms" : "input channels", width),
              nest);
      }
    }
  }

  LoopNest right_;
  Proposals& proposals_;
  /// The layer's heights and widths; and those, its other sizes and their products.
  std::set<int64_t> lengths_, sizes_;
};

/// The padding's value follows from what it adds at the border.
void propose_padding_value(const Site& site, const LoopNest& right, Proposals& proposals) {
  if (right.kind != LoopNest::kProduct || right.rows.padding + right.columns.padding == 0) return;
  LoopNest nest = right;
  nest.padding_value = 1;
  std::vector<double> basis(site.expected.size(), NAN);
  for (const int64_t i : site.probes) basis[i] = nest(i) - site.expected[i];
  const std::vector<double> value = site.fitted_to_errors({basis});
  if (value.empty()) return;
  nest.padding_value = value[0];
  if (site.format.is_fixed()) {
    proposals.offer(Cause::kZeroPoint,
                    fmt::format("its padding stands for {:.3g}; fill it with the input's zero "
                                "point, not with the integer 0.",
                                value[0]),
                    nest);
  } else {
    proposals.offer(Cause::kPaddingMode,
                    fmt::format("its padding holds {:.4g}; fill it with 0.", value[0]), nest);
  }
}

}  // namespace

void propose_loops(const Site& site, Proposals& proposals) {
  const std::optional<LoopNest> right = loops_of(site);
  if (!right) return;
  LoopSearch(*right, proposals).run();
  propose_padding_value(site, *right, proposals);
}

}  // namespace refcnn::verify
