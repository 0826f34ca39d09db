#include "fast/builder.hpp"

#include <algorithm>
#include <cstring>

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

/// Where neighbours in the list are all the channels of one value, that value takes their place.
std::vector<NodeId> with_splits_undone(const Graph& graph, const std::vector<NodeId>& parts) {
  std::vector<NodeId> result;
  for (size_t i = 0; i < parts.size(); ++i) {
    result.push_back(parts[i]);
    int64_t covered = 0;
    for (size_t j = i; j < parts.size(); ++j) {
      const Node& part = graph.nodes[parts[j]];
      const auto* slice = std::get_if<Slice>(&part.op);
      if (slice == nullptr || slice->dim != 1 || slice->step != 1 ||
          part.inputs != graph.nodes[parts[i]].inputs)
        break;
      const int64_t channels = graph.nodes[part.inputs[0]].shape[1];
      if (slice_range(*slice, channels).first != covered) break;
      covered += part.shape[1];
      if (covered < channels) continue;
      result.back() = part.inputs[0];
      i = j;
      break;
    }
  }
  return result;
}

}  // namespace

ProgramBuilder::ProgramBuilder(const Graph& graph, const Kernels& kernels, PackedWeights* shared)
    : graph_(graph),
      program_{&kernels, {std::make_shared<Store>()}},
      shared_(shared),
      values_(graph.nodes.size()) {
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
    const std::vector<NodeId> parts = with_splits_undone(graph_, joined.inputs);
    if (!std::ranges::all_of(parts, fits)) continue;
    const View whole = allocate_pixels_for(id);
    int64_t first = 0;
    for (const NodeId input : parts) {
      places_.emplace(input, whole.sliced(1, first, node(input).shape[1]));
      first += node(input).shape[1];
    }
  }
}

float* ProgramBuilder::zeros(int64_t count) {
  auto* floats = program_.stores.front()->allocate<float>(count);
  std::fill_n(floats, count, 0.0F);
  return floats;
}

const void* ProgramBuilder::packed_bytes(const FusedLayer& layer, const std::string& form,
                                         int64_t bytes, const std::function<void(void*)>& pack) {
  const Node& head = node(layer.head);
  PackedWeights::Recipe recipe{.layer = head.name,
                               .form = fmt::format("{}, {}, {}", form, kernels().isa, bytes),
                               .weight = weights_of(head.op).front().second->tensor,
                               .factors = layer.scale};
  recipe.factors.insert(recipe.factors.end(), layer.shift.begin(), layer.shift.end());
  std::vector<std::shared_ptr<Store>>& stores = program_.stores;
  if (const auto found = shared_ != nullptr ? shared_->find(recipe) : PackedWeights::Packed();
      found.store) {
    if (std::count(stores.begin(), stores.end(), found.store) == 0) stores.push_back(found.store);
    return found.data;
  }
  void* data = stores.front()->allocate<std::byte>(bytes);
  pack(data);
  if (shared_ != nullptr) shared_->add(std::move(recipe), {stores.front(), data});
  return data;
}

View ProgramBuilder::constant(const Tensor& tensor, DType dtype) {
  const auto bytes = static_cast<int64_t>(tensor.size() * dtype_size(dtype));
  float* data = zeros(ceil_div(bytes, sizeof(float)) + kLine);
  if (dtype == DType::kFloat32) {
    convert_elements(tensor.dtype(), tensor.bytes().data(), std::span(data, tensor.size()));
  } else {
    std::memcpy(data, tensor.bytes().data(), bytes);
  }
  return new_buffer({.kind = Buffer::kConstant, .constant = reinterpret_cast<std::byte*>(data)},
                    tensor.shape(), dtype);
}

View ProgramBuilder::new_buffer(Buffer buffer, const Shape& shape, DType dtype) {
  require_addressable(element_count(shape));
  View view{static_cast<int>(program_.buffers.size()), 0, shape, strides_of(shape), dtype};
  buffer.bytes = element_count(shape) * view.element_size();
  program_.buffers.push_back(buffer);
  lifetimes_.push_back({0, std::numeric_limits<int>::max(), -1});
  return view;
}

View ProgramBuilder::external(Buffer::Kind kind, int64_t index, NodeId id) {
  View view = new_buffer({.kind = kind, .place = index}, node(id).shape, node(id).element.dtype);
  if (kind == Buffer::kInput) program_.inputs.emplace_back(node(id).name, view);
  return view;
}

View ProgramBuilder::allocate(const Shape& shape, const Shape& order, bool padded, DType dtype) {
  View view = new_buffer({.kind = Buffer::kArena}, shape, dtype);
  int64_t size = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    view.strides[*axis] = size;
    size *=
        padded && axis == order.rbegin() ? round_up(shape[*axis], kernels().lanes) : shape[*axis];
  }
  require_addressable(size);
  program_.buffers.back().bytes = round_up(size * view.element_size(), kLineBytes) + kLineBytes;
  return view;
}

View ProgramBuilder::allocate_pixels(const Shape& shape, int64_t axis, DType dtype) {
  Shape order = other_axes(std::ssize(shape), {axis});
  order.push_back(axis);
  return allocate(shape, order, true, dtype);
}

View ProgramBuilder::allocate_pixels_for(NodeId id, int64_t axis) {
  const auto placed = places_.find(id);
  return placed != places_.end() && axis == 1
             ? placed->second
             : allocate_pixels(node(id).shape, axis, node(id).element.dtype);
}

View ProgramBuilder::allocate_result(NodeId id) {
  const Node& own = node(id);
  // The caller may pass one buffer as an input and as an output.
  const bool reads_inputs = std::ranges::any_of(own.inputs, [&](NodeId input) {
    return std::ranges::any_of(values_[input], [&](const View& view) { return is_external(view); });
  });
  if (graph_.outputs.size() == 1 && graph_.outputs[0].node == id && !reads_inputs)
    return external(Buffer::kOutput, 0, id);
  return allocate(own.shape, axis_range(0, std::ssize(own.shape)), false, own.element.dtype);
}

bool ProgramBuilder::is_output(const View& view, size_t index) const {
  const Buffer& buffer = program_.buffers[view.buffer];
  return buffer.kind == Buffer::kOutput && buffer.place == int64_t(index);
}

void ProgramBuilder::reserve_frame(NodeId id, const Shape& padding) {
  if (places_.contains(id)) return;
  const Shape& shape = node(id).shape;
  const size_t axes = padding.size() / 2;
  Shape padded = shape;
  for (size_t axis = 0; axis < axes; ++axis)
    padded[axis + 2] += padding[axis] + padding[axis + axes];
  const View whole = allocate_pixels(padded);
  View inside = whole;
  for (int64_t axis = 2; axis < whole.rank(); ++axis)
    inside = inside.sliced(axis, padding[axis - 2], shape[axis]);
  places_.emplace(id, inside);
  frames_.emplace(whole.buffer, Frame{inside, whole, padding});
}

std::optional<View> ProgramBuilder::frame_around(const View& inside, const Shape& padding) const {
  const auto found = frames_.find(inside.buffer);
  if (found == frames_.end() || found->second.inside != inside || found->second.padding != padding)
    return std::nullopt;
  return found->second.whole;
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
  const View whole = allocate_pixels(node(id).shape, 1, parts[0].dtype);
  constexpr int64_t kShortPiece = 4;
  const bool shuffled =
      std::ssize(parts) * kShortPiece > whole.shape[1] && node(id).element.is_real();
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
  View copy = allocate_pixels(current.shape, axis, current.dtype);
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

void ProgramBuilder::note_use(const Views& reads, const Views& writes) {
  const int index = static_cast<int>(program_.steps.size());
  last_used_ = reads;
  last_used_.insert(last_used_.end(), writes.begin(), writes.end());
  for (const View& view : last_used_) {
    Lifetime& lifetime = lifetimes_[view.buffer];
    lifetime.first = std::min(lifetime.first, index);
    lifetime.last = index;
  }
}

void ProgramBuilder::allow_overwriting(const View& in, const View& out) {
  const auto reads = std::count_if(last_used_.begin(), last_used_.end(),
                                   [&](const View& view) { return view.buffer == in.buffer; });
  if (reads == 1 && in.offset == out.offset && in.shape == out.shape && in.strides == out.strides &&
      program_.buffers[out.buffer].kind == Buffer::kArena) {
    overwrites_.push_back({in.buffer, out.buffer, static_cast<int>(program_.steps.size()) - 1});
  }
}

void ProgramBuilder::complete(NodeId id, const View& result) {
  program_.steps.back().layer = node(id).name;
  program_.steps.back().result = result;
  values_[id] = {result};
}

void ProgramBuilder::lay_out_arena() {
  std::vector<Buffer>& buffers = program_.buffers;
  std::vector<size_t> host(buffers.size());
  for (size_t i = 0; i < buffers.size(); ++i) {
    host[i] = i;
    if (buffers[i].kind == Buffer::kArena && lifetimes_[i].last >= 0) {
      lifetimes_[i].size = buffers[i].bytes;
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
  program_.arena_bytes = layout.size;
  // Tables of channels reach from one buffer of floats to another.
  require_addressable(layout.size / int64_t{sizeof(float)});
  for (size_t i = 0; i < buffers.size(); ++i) {
    if (buffers[i].kind == Buffer::kArena) buffers[i].place = layout.offsets[host[i]];
  }
}

Program ProgramBuilder::finish() {
  lay_out_arena();
  const std::vector<Buffer>& buffers = program_.buffers;
  const auto start = [&](const View& view) {
    return buffers[view.buffer].place / view.element_size() + view.offset;
  };
  for (const auto& [pieces, table] : channel_tables_) {
    for (const View& piece : pieces) {
      for (const int64_t offset : piece.offsets({1})) {
        table->push_back(static_cast<std::int32_t>(start(piece) - start(pieces[0]) + offset));
      }
    }
  }
  for (const auto& action : when_placed_) action();
  program_.stores.front()->prefer_huge_pages();
  return std::move(program_);
}

}  // namespace refcnn::fast
