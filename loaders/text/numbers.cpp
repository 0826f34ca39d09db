#include "loaders/text/numbers.hpp"

#include <fast_float/fast_float.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "core/bytes.hpp"
#include "core/fail.hpp"

namespace refcnn::text {
namespace {

constexpr double kExactIntegers = 0x1p53;

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

std::string_view without_plus(std::string_view word) {
  return word.starts_with('+') && !word.starts_with("+-") ? word.substr(1) : word;
}

/// Decimals count from the units, so 1.25e-3 has five.
PrintedDigits digits_of(std::string_view word) {
  constexpr int64_t kMost = 400;  // Past the range of a double.
  int64_t decimals = 0;
  int64_t significant = 0;
  bool in_fraction = false;
  size_t i = 0;
  for (; i < word.size() && word[i] != 'e' && word[i] != 'E'; ++i) {
    in_fraction |= word[i] == '.';
    if (!is_digit(word[i])) continue;
    if (in_fraction) ++decimals;
    if (significant > 0 || word[i] != '0') ++significant;
  }
  int exponent = 0;
  const std::string_view power = without_plus(word.substr(std::min(i + 1, word.size())));
  std::from_chars(power.data(), power.data() + power.size(), exponent);
  return {static_cast<int>(std::clamp<int64_t>(decimals - exponent, 0, kMost)),
          static_cast<int>(std::clamp<int64_t>(significant, 1, kMost))};
}

/// Nothing where T cannot hold them all.
template <class T>
std::optional<Bytes> as_integers(const std::vector<double>& values,
                                 const std::vector<std::pair<size_t, std::string>>& large) {
  std::vector<T> integers(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    if (std::is_unsigned_v<T> && values[i] < 0) return std::nullopt;
    if (std::abs(values[i]) < kExactIntegers) integers[i] = static_cast<T>(values[i]);
  }
  for (const auto& [index, word] : large) {
    const auto parsed = std::from_chars(word.data(), word.data() + word.size(), integers[index]);
    if (parsed.ec != std::errc()) return std::nullopt;
  }
  return own_bytes(std::move(integers));
}

bool is_hexadecimal(std::string_view digits) {
  return digits.starts_with("0x") || digits.starts_with("0X");
}

/// The digits of an integer as C writes it, without a sign: "0xFF", or "255u".
std::optional<std::uint64_t> c_integer(std::string_view digits) {
  const bool hexadecimal = is_hexadecimal(digits);
  const char* const end = digits.data() + digits.size();
  std::uint64_t value = 0;
  const auto parsed =
      std::from_chars(digits.data() + (hexadecimal ? 2 : 0), end, value, hexadecimal ? 16 : 10);
  const std::string_view suffix(parsed.ptr, end - parsed.ptr);
  if (parsed.ec != std::errc() || suffix.size() > 3 ||
      suffix.find_first_not_of("uUlL") != suffix.npos) {
    return std::nullopt;
  }
  return value;
}

/// What printf's %a writes, without a sign: "0x1.8p-3".
std::optional<double> hexadecimal_float(std::string_view word) {
  const size_t power = word.find_first_of("pP");
  if (power == word.npos) return std::nullopt;
  std::string digits(word.substr(2, power - 2));
  int64_t fraction_bits = 0;
  if (const size_t point = digits.find('.'); point != digits.npos) {
    digits.erase(point, 1);
    fraction_bits = 4 * static_cast<int64_t>(digits.size() - point);
  }
  const bool single = word.ends_with('f') || word.ends_with('F');
  const std::string_view scale =
      without_plus(word.substr(power + 1, word.size() - power - (single ? 2 : 1)));
  const auto read_all = [](std::string_view part, auto& value, int base) {
    const auto parsed = std::from_chars(part.data(), part.data() + part.size(), value, base);
    return parsed.ec == std::errc() && parsed.ptr == part.data() + part.size();
  };
  std::uint64_t mantissa = 0;
  std::int16_t exponent = 0;
  if (!read_all(digits, mantissa, 16) || !read_all(scale, exponent, 10)) return std::nullopt;
  double value =
      std::ldexp(static_cast<double>(mantissa), static_cast<int>(exponent - fraction_bits));
  if (single) value = static_cast<float>(value);
  return std::isinf(value) ? std::nullopt : std::optional(value);
}

/// What Microsoft's older C runtime prints, padded with zeros to the precision: "1.#QNAN0".
std::optional<double> microsoft_special(std::string_view word) {
  word = word.substr(0, word.find("e+00"));
  word = word.substr(0, word.find_last_not_of('0') + 1);
  if (word == "1.#INF") return INFINITY;
  if (word == "1.#QNAN" || word == "1.#SNAN" || word == "1.#IND") return NAN;
  return std::nullopt;
}

/// The forms that C has beyond a decimal number.
std::optional<double> c_number(std::string_view word) {
  const bool negative = word.starts_with('-');
  if (negative) word.remove_prefix(1);
  std::optional<double> value = c_integer(word);
  if (!value) value = is_hexadecimal(word) ? hexadecimal_float(word) : microsoft_special(word);
  return value && negative ? -*value : value;
}

/// A number of c_number() in decimal, so that its digits can be counted; otherwise nothing.
std::string in_decimal(std::string_view word, double value) {
  const bool has_prefix = word.substr(0, 3).find_first_of("xX") != word.npos;
  if (!has_prefix && is_digit(word.back())) return {};
  const bool negative = word.starts_with('-');
  const std::string_view digits = negative ? word.substr(1) : without_plus(word);
  if (const auto integer = c_integer(digits))
    return (negative ? "-" : "") + std::to_string(*integer);
  return is_hexadecimal(digits) ? fmt::format("{:.16e}", value) : "";
}

}  // namespace

std::optional<double> parse_number(std::string_view word) {
  word = without_plus(word);
  if (word.empty()) return std::nullopt;
  const char* const end = word.data() + word.size();
  double value = 0;
  const auto parsed = fast_float::from_chars(word.data(), end, value);
  if (parsed.ec != std::errc()) return std::nullopt;
  const std::string_view suffix(parsed.ptr, end - parsed.ptr);
  if (suffix == "f" || suffix == "F") {
    float single = 0;  // What a C compiler makes of it.
    if (fast_float::from_chars(word.data(), end, single).ec != std::errc()) return std::nullopt;
    value = single;
  } else if (!suffix.empty() && suffix != "L") {
    return c_number(word);
  }
  const bool overflows = std::isinf(value) && std::any_of(word.begin(), word.end(), is_digit);
  return overflows ? std::nullopt : std::optional(value);
}

bool is_integer(std::string_view word) {
  if (word.starts_with('-') || word.starts_with('+')) word.remove_prefix(1);
  return !word.empty() && std::all_of(word.begin(), word.end(), is_digit);
}

void fail_on_word(std::string_view word) {
  if (word.find("...") != std::string_view::npos || word.find("\u2026") != std::string_view::npos) {
    fail("values were left out with '...': print with threshold=sys.maxsize, or save a .npy file");
  }
  if (word.empty()) fail("a value is missing");
  if (word.starts_with("\u2212"))
    fail("'{}' has a typographic minus: write '-'", word.substr(0, 40));
  fail("'{}' is not a number that a double can hold", word.substr(0, 40));
}

void Numbers::add(std::string_view word, double value) {
  const std::string decimal = in_decimal(word, value);
  if (!decimal.empty()) word = decimal;
  all_integers_ = all_integers_ && is_integer(word);
  if (all_integers_ && std::abs(value) >= kExactIntegers) {
    large_integers_.emplace_back(values_.size(), without_plus(word));
  }
  values_.push_back(value);
  if (!std::isfinite(value)) return;
  const PrintedDigits own = digits_of(word);
  const PrintedDigits most = digits_.value_or(own);
  digits_ = {std::max(most.decimals, own.decimals), std::max(most.significant, own.significant)};
}

Tensor Numbers::finish(Shape shape) {
  if (all_integers_ && !large_integers_.empty()) {
    if (auto bytes = as_integers<int64_t>(values_, large_integers_)) {
      return {DType::kInt64, shape, *bytes};
    }
    if (auto bytes = as_integers<std::uint64_t>(values_, large_integers_)) {
      return {DType::kUInt64, shape, *bytes};
    }
  }
  const Tensor tensor(std::move(shape), std::move(values_));
  return digits_ ? tensor.with_printed_digits(*digits_) : tensor;
}

}  // namespace refcnn::text
