#include "fast/builder.hpp"

#include <algorithm>

#include "core/dtype.hpp"
#include "core/fail.hpp"
#include "fast/steps/copy.hpp"

namespace refcnn::fast {
namespace {

bool spaces_pixels_alike(const View& a, const View& b) {
  for (int64_t axis = 0; axis < a.rank(); ++axis) {
    if (axis != 1 && a.shape[axis] > 1 && a.strides[axis] != b.strides[axis]) return false;
  }
  return true;
}

/// Extends `view` by `next` if that carries on where it ends.
bool extend(View& view, const View& next) {
  const int64_t stride = view.shape[1] > 1 ? view.strides[1] : 1;
  if (view.buffer != next.buffer || next.offset != view.offset + view.shape[1] * stride ||
      (next.shape[1] > 1 && next.strides[1] != stride) || !spaces_pixels_alike(view, next)) {
    return false;
  }
  view.shape[1] += next.shape[1];
  view.strides[1] = stride;
  return true;
}

}  // namespace

ProgramBuilder::ProgramBuilder(const Graph& graph, const Kernels& kernels)
    : graph_(graph), program_{&kernels}, values_(graph.nodes.size()) {
  place_concatenations();
}

// The last concatenation goes first: in a DenseNet it holds all the earlier ones.
void ProgramBuilder::place_concatenations() {
  std::vector<bool> shuffled(graph_.nodes.size());
  for (NodeId id = static_cast<NodeId>(graph_.nodes.size()); id-- > 0;) {
    const Node& joined = node(id);
    if (std::holds_alternative<IndexSelect>(joined.op)) shuffled[joined.inputs[0]] = true;
    const auto* concat = std::get_if<Concat>(&joined.op);
    // A shuffle mixes in the outputs of other blocks, so all must keep the same spacing.
    if (concat == nullptr || concat->dim != 1 || shuffled[id]) continue;
    // A producer stores whole vectors, which must not spill into its neighbour.
    const auto fits = [&](NodeId input) {
      return !places_.contains(input) && node(input).shape[1] % kernels().lanes == 0;
    };
    if (!std::all_of(joined.inputs.begin(), joined.inputs.end(), fits)) continue;
    const View whole = allocate_pixels_for(id);
    int64_t first = 0;
    for (const NodeId input : joined.inputs) {
      places_.emplace(input, whole.sliced(1, first, node(input).shape[1]));
      first += node(input).shape[1];
    }
  }
}

float* ProgramBuilder::zeros(int64_t count) {
  float* floats = weights(count);
  std::fill_n(floats, count, 0.0F);
  return floats;
}

View ProgramBuilder::constant(const Tensor& tensor) {
  View view = external(Buffer::kConstant, 0, tensor.shape());
  float* floats = program_.buffers.back().constant = zeros(tensor.size() + kLine);
  convert_elements(tensor.dtype(), tensor.bytes().data(), std::span(floats, tensor.size()));
  return view;
}

View ProgramBuilder::external(Buffer::Kind kind, int64_t index, const Shape& shape) {
  require_addressable(element_count(shape));
  View view{static_cast<int>(program_.buffers.size()), 0, shape, strides_of(shape)};
  program_.buffers.push_back({kind, element_count(shape), index});
  lifetimes_.push_back({0, std::numeric_limits<int>::max(), -1});
  if (kind == Buffer::kInput) program_.inputs.emplace_back(node(graph_.inputs[index]).name, view);
  return view;
}

View ProgramBuilder::allocate(const Shape& shape, const Shape& order, bool padded) {
  View view = external(Buffer::kArena, 0, shape);
  int64_t size = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    view.strides[*axis] = size;
    size *=
        padded && axis == order.rbegin() ? round_up(shape[*axis], kernels().lanes) : shape[*axis];
  }
  require_addressable(size);
  program_.buffers.back().size = round_up(size, kLine) + kLine;
  return view;
}

View ProgramBuilder::allocate_pixels(const Shape& shape, int64_t axis) {
  Shape order = other_axes(std::ssize(shape), {axis});
  order.push_back(axis);
  return allocate(shape, order, true);
}

View ProgramBuilder::allocate_pixels_for(NodeId id, int64_t axis) {
  const auto placed = places_.find(id);
  return placed != places_.end() && axis == 1 ? placed->second
                                              : allocate_pixels(node(id).shape, axis);
}

bool ProgramBuilder::is_external(const View& view) const {
  const Buffer::Kind kind = program_.buffers[view.buffer].kind;
  return kind == Buffer::kInput || kind == Buffer::kOutput;
}

void ProgramBuilder::bind(NodeId id, Pieces pieces) {
  Pieces& merged = values_[id] = {};
  for (View& piece : pieces) {
    if (merged.empty() || !extend(merged.back(), piece)) merged.push_back(std::move(piece));
  }
}

View ProgramBuilder::view(NodeId id) {
  const Pieces& parts = values_[id];
  if (parts.size() == 1) return parts[0];
  const View whole = allocate_pixels(node(id).shape);
  constexpr int64_t kShortPiece = 4;
  const bool shuffled = std::ssize(parts) * kShortPiece > whole.shape[1];
  if (const auto source = shuffled ? scattered(parts) : std::nullopt) {
    add_channel_gather(*this, whole, *source);
  } else {
    add_concatenation(*this, whole, parts, 1);
  }
  values_[id] = {whole};
  return whole;
}

View ProgramBuilder::pixels(NodeId id, int64_t axis) {
  View current = view(id);
  if (current.is_contiguous_along(axis) && !is_external(current)) return current;
  View copy = allocate_pixels(current.shape, axis);
  add_copy(*this, copy, current);
  values_[id] = {copy};
  return copy;
}

std::optional<Channels> ProgramBuilder::scattered(const Pieces& pieces) {
  Channels channels{pieces[0], nullptr, pieces};
  for (const View& piece : std::span(pieces).subspan(1)) {
    const auto in_arena = [&](const View& view) {
      return program_.buffers[view.buffer].kind == Buffer::kArena;
    };
    const bool reachable =
        piece.buffer == pieces[0].buffer || (in_arena(piece) && in_arena(pieces[0]));
    if (!reachable || !spaces_pixels_alike(pieces[0], piece)) return std::nullopt;
    channels.view.shape[1] += piece.shape[1];
  }
  channels.offsets = channel_tables_.emplace_back(pieces, std::make_shared<Offsets>()).second;
  return channels;
}

Channels ProgramBuilder::channels(NodeId id) {
  std::optional<Channels> in_place = scattered(values_[id]);
  return in_place ? *std::move(in_place) : channels(view(id));
}

void ProgramBuilder::add(Step step, const std::vector<View>& used) {
  const int index = static_cast<int>(program_.steps.size());
  for (const View& view : used) {
    Lifetime& lifetime = lifetimes_[view.buffer];
    lifetime.first = std::min(lifetime.first, index);
    lifetime.last = index;
  }
  if (step.info.name.empty()) step.info.name = layer_;
  program_.steps.push_back(std::move(step));
}

void ProgramBuilder::allow_overwriting(const View& in, const View& out,
                                       const std::vector<View>& used) {
  const auto reads = std::count_if(used.begin(), used.end(),
                                   [&](const View& view) { return view.buffer == in.buffer; });
  if (reads == 1 && in.offset == out.offset && in.strides == out.strides) {
    overwrites_.push_back({in.buffer, out.buffer, static_cast<int>(program_.steps.size()) - 1});
  }
}

void ProgramBuilder::complete(NodeId id, const View& result) {
  program_.steps.back().info.name = node(id).name;
  program_.steps.back().result = result;
  values_[id] = {result};
}

void ProgramBuilder::lay_out_arena() {
  std::vector<Buffer>& buffers = program_.buffers;
  std::vector<size_t> host(buffers.size());
  for (size_t i = 0; i < buffers.size(); ++i) {
    host[i] = i;
    if (buffers[i].kind == Buffer::kArena && lifetimes_[i].last >= 0) {
      lifetimes_[i].size = buffers[i].size;
    }
  }
  for (const auto& [in, out, step] : overwrites_) {
    Lifetime& shared = lifetimes_[host[in]];
    if (shared.last != step || lifetimes_[out].first != step ||
        shared.size < lifetimes_[out].size) {
      continue;
    }
    shared.last = lifetimes_[out].last;
    lifetimes_[out].size = 0;
    host[out] = host[in];
  }
  const ArenaLayout layout = plan_arena(lifetimes_);
  require_addressable(program_.arena_floats = layout.size);
  for (size_t i = 0; i < buffers.size(); ++i) {
    if (buffers[i].kind == Buffer::kArena) buffers[i].place = layout.offsets[host[i]];
  }
}

Program ProgramBuilder::finish() {
  lay_out_arena();
  const std::vector<Buffer>& buffers = program_.buffers;
  const auto start = [&](const View& view) { return buffers[view.buffer].place + view.offset; };
  for (const auto& [pieces, table] : channel_tables_) {
    for (const View& piece : pieces) {
      for (const int64_t offset : piece.offsets({1})) {
        table->push_back(static_cast<std::int32_t>(start(piece) - start(pieces[0]) + offset));
      }
    }
  }
  for (const auto& action : when_placed_) action();
  program_.weights.prefer_huge_pages();
  return std::move(program_);
}

}  // namespace refcnn::fast
