// An einsum as permutations, sums and matrix products.
#include <algorithm>

#include "core/fail.hpp"
#include "models/import/algebra.hpp"

namespace refcnn {
namespace {

/// A value with one letter for each axis.
struct Term {
  Value value;
  std::string letters;

  bool has(char letter) const { return letters.find(letter) != letters.npos; }
  int64_t size_of(char letter) const { return value.shape[letters.find(letter)]; }

  Shape sizes_of(std::string_view some) const {
    Shape sizes;
    for (const char letter : some) sizes.push_back(size_of(letter));
    return sizes;
  }
};

/// The axes that "..." stands for get digits, counted from the last, so that they broadcast.
std::string spelled_out(std::string letters, int64_t rank) {
  const size_t dots = letters.find("...");
  if (dots == letters.npos) return letters;
  const int64_t count = rank - (std::ssize(letters) - 3);
  constexpr std::string_view kDigits = "9876543210";
  if (count < 0 || count > std::ssize(kDigits)) fail("'{}' does not fit {} axes", letters, rank);
  return letters.replace(dots, 3, kDigits.substr(kDigits.size() - count));
}

/// Without an arrow: the axes of "...", and then the letters that occur once, in order.
std::string implied_result(const std::string& all) {
  std::string result;
  for (char digit = '9'; digit >= '0'; --digit) {
    if (all.find(digit) != all.npos) result += digit;
  }
  for (char letter = 'A'; letter <= 'z'; ++letter) {
    if (std::count(all.begin(), all.end(), letter) == 1) result += letter;
  }
  return result;
}

Value arranged(Algebra& math, const Term& term, std::string_view letters) {
  if (letters == term.letters) return term.value;
  Shape dims;
  for (const char letter : letters) dims.push_back(int64_t(term.letters.find(letter)));
  return math.permute(term.value, dims);
}

Term summed_but_for(Algebra& math, Term term, const std::string& needed) {
  Shape axes;
  for (int64_t axis = 0; axis < term.value.rank(); ++axis) {
    if (needed.find(term.letters[axis]) == needed.npos) axes.push_back(axis);
  }
  if (!axes.empty()) term.value = math.apply(Reduce{Reduce::kSum, axes}, {term.value});
  std::erase_if(term.letters, [&](char letter) { return needed.find(letter) == needed.npos; });
  return term;
}

Term contracted(Algebra& math, Term a, Term b, const std::string& needed) {
  a = summed_but_for(math, a, needed + b.letters);
  b = summed_but_for(math, b, needed + a.letters);
  std::string batch, rows, depth, columns;
  for (const char letter : a.letters) {
    (!b.has(letter) ? rows : needed.find(letter) != needed.npos ? batch : depth) += letter;
  }
  for (const char letter : b.letters) columns += a.has(letter) ? "" : std::string(1, letter);
  const auto matrices = [&](const Term& term, const std::string& down, const std::string& across) {
    Shape shape = term.sizes_of(batch);
    shape.insert(shape.end(),
                 {element_count(term.sizes_of(down)), element_count(term.sizes_of(across))});
    return math.reshape(arranged(math, term, batch + down + across), shape);
  };
  const Value left = matrices(a, rows, depth);
  const Value product = math.matmul(left, matrices(b, depth, columns));
  Shape shape(product.shape.begin(), product.shape.end() - 2);
  for (const Shape& sizes : {a.sizes_of(rows), b.sizes_of(columns)})
    shape.insert(shape.end(), sizes.begin(), sizes.end());
  return {math.reshape(product, shape), batch + rows + columns};
}

}  // namespace

Value Algebra::einsum(std::string_view equation, std::vector<Value> operands) {
  std::string text(equation);
  std::erase(text, ' ');
  const size_t arrow = text.find("->");
  std::string rest = text.substr(0, arrow) + ",", all;
  if (std::count(rest.begin(), rest.end(), ',') != std::ssize(operands)) {
    fail("'{}' is no equation for {} operands", equation, operands.size());
  }
  std::vector<Term> terms;
  for (Value& operand : operands) {
    const std::string letters = spelled_out(rest.substr(0, rest.find(',')), operand.rank());
    rest.erase(0, rest.find(',') + 1);
    if (std::ssize(letters) != operand.rank())
      fail("'{}' does not fit {}", letters, shape_text(operand.shape));
    for (const char letter : letters) {
      if (std::count(letters.begin(), letters.end(), letter) > 1)
        fail("the diagonal '{}' is not supported", letters);
    }
    all += letters;
    terms.push_back({std::move(operand), letters});
  }
  std::string result = implied_result(all);
  if (arrow != text.npos) {
    const std::string stated = text.substr(arrow + 2);
    const auto digits =
        std::count_if(result.begin(), result.end(), [](char letter) { return letter <= '9'; });
    result = spelled_out(stated, std::ssize(stated) - 3 + digits);
  }
  Term total = terms.front();
  for (size_t i = 1; i < terms.size(); ++i) {
    std::string needed = result;
    for (size_t later = i + 1; later < terms.size(); ++later) needed += terms[later].letters;
    total = contracted(*this, total, terms[i], needed);
  }
  total = summed_but_for(*this, total, result);
  if (!std::is_permutation(result.begin(), result.end(), total.letters.begin(),
                           total.letters.end())) {
    fail("the result of '{}' names an axis that no operand has, or one twice", equation);
  }
  return arranged(*this, total, result);
}

}  // namespace refcnn
