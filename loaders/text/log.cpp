#include "loaders/text/log.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "loaders/text/log_line.hpp"
#include "loaders/text/numbers.hpp"

namespace refcnn::text {
namespace {

/// A log's own messages have a number or two, such as the free memory or the best class.
constexpr size_t kMostInAMessage = 2;

/// What may stand between a name and its numbers.
bool describes_values(std::string_view word) {
  static const std::set<std::string_view> words = {
      "ch",      "channel", "count", "data",  "dims",   "elements", "first", "float",
      "float32", "int16",   "int8",  "len",   "length", "n",        "of",    "out",
      "output",  "outputs", "row",   "shape", "size",   "uint8",    "values"};
  return words.contains(word) || word.find_first_not_of("0123456789x*") == word.npos;
}

/// How many of the first numbers are the size of the rest, as in "conv1 8 12 16 0.5 ...".
size_t stated_sizes(const Words& numbers) {
  constexpr size_t kMostAxes = 5;
  double product = 1;
  for (size_t count = 1; count <= kMostAxes && count + kMostInAMessage < numbers.size() &&
                         is_integer(numbers[count - 1]);
       ++count) {
    if ((product *= *parse_number(numbers[count - 1])) == double(numbers.size() - count))
      return count;
  }
  return 0;
}

/// A name and the numbers that follow it.
struct Block {
  std::string name;
  std::optional<LoggedLayer> layer;
  Words numbers;
  bool separated = false;
  /// The words from the name on, of the last line that had any.
  Words label;
  int64_t lines = 1;
  bool is_elided = false;

  bool lacks_numbers() const { return layer && std::ssize(numbers) < layer->size; }
};

class BlockFinder {
 public:
  BlockFinder(const LayerLookup& layers, const Limits& limits) : layers_(layers), limits_(limits) {}

  std::vector<Block> find(const std::vector<LogLine>& lines) {
    for (const LogLine& line : lines) learn_tags(line);
    for (const LogLine& line : lines) read_line(line);
    return std::move(blocks_);
  }

 private:
  std::optional<LoggedLayer> layer_of(std::string_view word) const {
    return layers_(unescaped_bytes(std::string(word), "%"));
  }

  /// The position of the word that the line's numbers would belong to.
  std::optional<size_t> name_in(const Words& head) const {
    size_t end = head.size();
    while (end > 0 && describes_values(head[end - 1])) --end;
    if (end > 0 && layer_of(head[end - 1])) return end - 1;
    // A layer may itself be called "output" or "3", but then the size after it is not its name.
    for (size_t i = end; i < head.size(); ++i) {
      if (layer_of(head[i]) && (i + 1 == head.size() || !is_integer(head[i]) || i == end)) return i;
    }
    if (end > 0) return end - 1;
    // So may a port's own buffer be called "out".
    const bool is_own = head.size() == 1 && head[0].starts_with("out");
    return is_own && !blocks_.empty() && !blocks_.back().numbers.empty() &&
                   !blocks_.back().lacks_numbers()
               ? std::optional<size_t>(0)
               : std::nullopt;
  }

  /// Tags, such as a log level, come before names, or before the numbers of line after line.
  void learn_tags(const LogLine& line) {
    const std::optional<size_t> name = name_in(line.head);
    if (!name) return;
    const std::string_view word = line.head[*name];
    if (line.separated || layer_of(word)) {
      for (size_t i = 0; i < *name; ++i) {
        if (!layer_of(line.head[i])) tags_.insert(line.head[i]);
      }
    }
    if (line.numbers.size() > kMostInAMessage && word == last_name_ &&
        *name + 1 == line.head.size() && !layer_of(word))
      tags_.insert(word);
    last_name_ = word;
  }

  static bool is_indexed(const Words& label) {
    return label.size() > 1 && is_integer(label.back());
  }
  static bool is_first_index(const Words& label) {
    const auto is_positive = [](std::string_view word) {
      return is_integer(word) && *parse_number(word) > 0;
    };
    return is_indexed(label) && std::none_of(label.begin() + 1, label.end(), is_positive);
  }

  /// Whether a line under this label goes on with the last block: "y[1] = 0.5" after "y[0] = 0.2".
  bool continues(const Words& label, const LogLine& line) const {
    if (blocks_.empty() || blocks_.back().is_elided) return false;
    const Block& last = blocks_.back();
    if (last.numbers.empty()) return is_first_index(label) && !layer_of(label[0]);
    if (label[0] != last.label[0] || is_first_index(label)) return false;
    return (is_indexed(label) && is_indexed(last.label) && label != last.label &&
            (!last.layer || last.lacks_numbers())) ||
           (last.lacks_numbers() && label == last.label && line.numbers.size() > kMostInAMessage);
  }

  void append(const LogLine& line) {
    Block& last = blocks_.back();
    last.numbers.insert(last.numbers.end(), line.numbers.begin(), line.numbers.end());
    last.lines += line.numbers.empty() ? 0 : 1;
    last.is_elided = line.is_elided && !line.numbers.empty();
  }

  void read_line(const LogLine& line) {
    const std::optional<size_t> name = name_in(line.head);
    const bool is_brief = line.numbers.size() <= kMostInAMessage;
    if (!name || tags_.contains(line.head[*name])) {
      if (blocks_.empty() || blocks_.back().is_elided) return;
      const Block& last = blocks_.back();
      if (!is_brief || !last.layer || std::ssize(last.numbers) != last.layer->size) append(line);
      return;
    }
    const Words label(line.head.begin() + std::ptrdiff_t(*name), line.head.end());
    if (continues(label, line)) {
      blocks_.back().label = label;
      return append(line);
    }
    const std::optional<LoggedLayer> layer = layer_of(label[0]);
    const bool interrupts =
        is_brief && !line.numbers.empty() && !blocks_.empty() && blocks_.back().lacks_numbers();
    const bool is_heading = line.numbers.size() > 1 ||
                            (line.separated && (line.numbers.empty() || is_first_index(label)));
    if (!layer && (!is_heading || interrupts)) return;
    if (std::ssize(blocks_) >= limits_.max_keys)
      fail("the log has more than the limit of {} layers", limits_.max_keys);
    blocks_.push_back(
        {unescaped_bytes(std::string(label[0]), "%"), layer, {}, line.separated, label, 0});
    append(line);
  }

  const LayerLookup& layers_;
  const Limits& limits_;
  std::set<std::string_view> tags_;
  std::string_view last_name_;
  std::vector<Block> blocks_;
};

void drop_sizes_and_messages(std::vector<Block>& blocks) {
  for (Block& block : blocks) {
    if (block.separated || (block.layer && std::ssize(block.numbers) == block.layer->size))
      continue;
    block.numbers.erase(block.numbers.begin(),
                        block.numbers.begin() + std::ptrdiff_t(stated_sizes(block.numbers)));
  }
  // One number after a layer's name is rather its time or its number than its values.
  std::erase_if(blocks, [](const Block& block) {
    return block.numbers.empty() ||
           (block.numbers.size() == 1 && !(block.layer && block.layer->size == 1));
  });
}

/// A message of several lines can look like a heading. It is none where the numbers after it are
/// just those that the layer before it lacks.
void join_interrupted(std::vector<Block>& blocks) {
  constexpr size_t kMostMessages = 16;
  for (size_t first = 0; first < blocks.size(); ++first) {
    if (!blocks[first].lacks_numbers() || blocks[first].is_elided) continue;
    Words numbers = blocks[first].numbers;
    for (size_t next = first + 1;
         next < std::min(blocks.size(), first + kMostMessages) && !blocks[next].layer; ++next) {
      numbers.insert(numbers.end(), blocks[next].numbers.begin(), blocks[next].numbers.end());
      if (std::ssize(numbers) != blocks[first].layer->size) continue;
      blocks[first].numbers = std::move(numbers);
      for (size_t joined = first + 1; joined <= next; ++joined) blocks[joined].numbers.clear();
      break;
    }
  }
}

/// Floats that were printed as their 32 bits, which loses nothing. Read so, integers are absurd.
std::optional<Tensor> float_bits(const Words& words) {
  std::vector<float> values;
  for (const std::string_view word : words) {
    if (word.size() != 10 || !word.starts_with("0x") || word.find_first_of(".pP") != word.npos)
      return std::nullopt;
    const float size = std::abs(
        values.emplace_back(std::bit_cast<float>(static_cast<std::uint32_t>(*parse_number(word)))));
    if (size != 0 && !(size > 1e-30F && size < 1e30F)) return std::nullopt;
  }
  return Tensor({std::ssize(words)}, std::move(values));
}

Tensor tensor_of(const Words& words) {
  if (std::optional<Tensor> floats = float_bits(words)) return *floats;
  Numbers values;
  for (const std::string_view word : words) values.add(word, *parse_number(word));
  return values.finish({std::ssize(words)});
}

/// A monitor that was opened late shows the end of a run first, which must not join the next one.
void drop_late_start(std::vector<Block>& blocks, Log& log) {
  std::set<std::string_view> seen;
  const auto again = std::ranges::find_if(
      blocks, [&](const Block& block) { return block.layer && !seen.insert(block.name).second; });
  if (again == blocks.end()) return;
  const auto position = [](const Block& block) { return block.layer ? block.layer->position : -1; };
  const auto last = std::ranges::max_element(blocks.begin(), again, {}, position);
  const auto first_layer =
      std::ranges::find_if(blocks, [](const Block& block) { return block.layer.has_value(); });
  if (std::none_of(last + 1, again, [&](const Block& block) {
        return block.layer && position(block) < position(*first_layer);
      }))
    return;
  blocks.erase(blocks.begin(), last + 1);
  log.notes.emplace_back("the log starts in the middle of a run, which is left out");
}

/// Whether the last number has fewer decimals than each of the others, which all have as many.
bool ends_inside_number(const Words& numbers) {
  const auto decimals = [](std::string_view word) {
    return word.size() - std::min(word.find('.'), word.size());
  };
  const auto is_alike = [&](std::string_view word) {
    return decimals(word) == decimals(numbers[0]);
  };
  return numbers.size() > kMostInAMessage && decimals(numbers.back()) < decimals(numbers[0]) &&
         std::all_of(numbers.begin(), numbers.end() - 1, is_alike);
}

/// A layer that is short although the port prints whole ones, where the capture stops.
void drop_cut_end(std::vector<Block>& blocks, const LogLine& last_line, bool ends_line, Log& log) {
  if (blocks.size() < 2 || blocks.back().is_elided) return;
  const Block& last = blocks.back();
  const bool ends_log =
      !last_line.numbers.empty() && last_line.numbers.back().data() == last.numbers.back().data();
  const bool is_cut = !last.lacks_numbers()
                          ? !ends_line && ends_log && ends_inside_number(last.numbers)
                      : ends_line ? ends_log && last.lines > 1
                                  : ends_log || last_line.numbers.empty();
  if (!is_cut || std::any_of(blocks.begin(), blocks.end() - 1, std::mem_fn(&Block::lacks_numbers)))
    return;
  log.notes.push_back(
      fmt::format("the log ends in the middle of {}, which is left out", last.name));
  blocks.pop_back();
}

}  // namespace

Log read_log(std::string_view text, const LayerLookup& layers, const Limits& limits) {
  const std::string plain = plain_text(text);
  const std::vector<LogLine> lines = log_lines(plain);
  std::vector<Block> blocks = BlockFinder(layers, limits).find(lines);
  Log log;
  join_interrupted(blocks);
  drop_sizes_and_messages(blocks);
  drop_late_start(blocks, log);
  if (!lines.empty()) drop_cut_end(blocks, lines.back(), plain.ends_with('\n'), log);
  for (const Block& block : blocks) {
    if (log.runs.empty() || log.runs.back().find(block.name) != nullptr) {
      if (!log.runs.empty() && !block.layer && block.numbers.size() <= kMostInAMessage) continue;
      log.runs.emplace_back();
    }
    log.runs.back().add(block.name, tensor_of(block.numbers));
  }
  // Alone, the first tensor of a run says nothing.
  if (log.runs.size() > 1 && log.runs.back().size() == 1 && log.runs[0].size() > 1 &&
      log.runs.back().begin()->name == log.runs[0].begin()->name) {
    log.runs.pop_back();
    log.notes.emplace_back("the last run stops after its first tensor, and is left out");
  }
  return log;
}

}  // namespace refcnn::text
