// Collects steps, and keeps track of where each layer's value lies.
#pragma once

#include <map>

#include "fast/packed_weights.hpp"
#include "fast/program.hpp"
#include "graph/geometry.hpp"
#include "passes/arena.hpp"
#include "passes/fuse.hpp"

namespace refcnn::fast {

/// A value as views that follow each other along axis 1. Concat, split and shuffle only edit the
/// list; the elements move when, and if, a step needs them in one view.
using Pieces = Views;

/// A value whose channels may be scattered, but whose pixels are spaced alike in every channel.
struct Channels {
  /// The first piece, with the shape of the whole.
  View view;
  /// From the start of `view` to each channel, once the arena is laid out.
  std::shared_ptr<const Offsets> offsets;
  Pieces pieces;
};

class ProgramBuilder {
 public:
  ProgramBuilder(const Graph& graph, const Kernels& kernels, PackedWeights* shared);

  const Graph& graph() const { return graph_; }
  const Node& node(NodeId id) const { return graph_.nodes[id]; }
  const Kernels& kernels() const { return *program_.kernels; }
  int64_t vectors_in(int64_t channels) const { return ceil_div(channels, kernels().lanes); }

  // Memory.

  /// Zeros that live as long as the plan.
  float* zeros(int64_t count);
  /// `count` elements made from the layer's weights in the way that `form` names. `pack` fills
  /// them, unless another plan of the model has done so.
  template <class T, class Pack>
  const T* packed(const FusedLayer& layer, const std::string& form, int64_t count,
                  const Pack& pack) {
    const auto fill = [&](void* to) { pack(static_cast<T*>(to)); };
    return static_cast<const T*>(packed_bytes(layer, form, count * int64_t{sizeof(T)}, fill));
  }
  /// A row-major constant, which may be read up to a vector past its end.
  View constant(const Tensor& tensor, DType dtype = DType::kFloat32);
  /// An input or an output of the graph, which holds the value of the node `id`.
  View external(Buffer::Kind kind, int64_t index, NodeId id);
  /// Arena space with the axes in `order`, outermost first. `padded` rounds the innermost up to
  /// whole vectors. Any arena buffer may be read up to a vector past its end.
  View allocate(const Shape& shape, const Shape& order, bool padded, DType dtype = DType::kFloat32);
  /// Padded space with `axis` innermost.
  View allocate_pixels(const Shape& shape, int64_t axis = 1, DType dtype = DType::kFloat32);
  /// The same for a layer's value, inside the concatenation that it is part of where there is one.
  View allocate_pixels_for(NodeId id, int64_t axis = 1);
  /// Row-major space for a layer's value, of which a step writes exactly the elements. For the
  /// graph's last layer, that is the caller's buffer.
  View allocate_result(NodeId id);
  bool is_external(const View& view) const;
  bool is_output(const View& view, size_t index) const;

  /// Makes allocate_pixels_for() leave room for a convolution's `padding` around the layer's value.
  void reserve_frame(NodeId id, const Shape& padding);
  /// The padded whole, where `inside` lies in such a frame.
  std::optional<View> frame_around(const View& inside, const Shape& padding) const;

  // Values.

  void bind(NodeId id, Pieces pieces);
  const Pieces& pieces(NodeId id) const { return values_[id]; }
  /// The value as one view. These three add a copy where they must.
  View view(NodeId id);
  /// As one view whose `axis` is contiguous and can be read in whole vectors.
  View pixels(NodeId id, int64_t axis = 1);
  Channels channels(NodeId id);
  Channels channels(const View& view) { return *scattered({view}); }

  // Steps.

  template <Work T>
  void add(T work, Cost cost) {
    note_use(work.reads(), work.writes());
    program_.steps.push_back({layer_, std::move(cost), std::move(work)});
  }
  /// The last step reads each element of `in` only before it writes the same one of `out`. If no
  /// later step reads `in`, the two will share their memory, which halves what the cache must hold.
  void allow_overwriting(const View& in, const View& out);
  /// Records that the last step completed the layer, and where its value is.
  void complete(NodeId id, const View& result);
  /// The name for steps that have none of their own.
  void set_layer(const std::string& name) { layer_ = name; }

  /// Calls `action` once the arena is laid out, and Channels::offsets are filled in.
  void when_placed(std::function<void()> action) { when_placed_.push_back(std::move(action)); }

  Program finish();

 private:
  const void* packed_bytes(const FusedLayer& layer, const std::string& form, int64_t bytes,
                           const std::function<void(void*)>& pack);
  View new_buffer(Buffer buffer, const Shape& shape, DType dtype);
  void note_use(const Views& reads, const Views& writes);
  void place_concatenations();
  void lay_out_arena();
  std::optional<Channels> scattered(const Pieces& pieces);

  const Graph& graph_;
  Program program_;
  /// May be null.
  PackedWeights* shared_;
  /// What the last step reads and writes.
  Views last_used_;
  std::vector<Lifetime> lifetimes_;
  std::vector<Pieces> values_;
  /// For a layer that is part of a concatenation, or inside a frame, its part of that buffer.
  std::map<NodeId, View> places_;
  struct Frame {
    View inside, whole;
    Shape padding;
  };
  /// By buffer.
  std::map<int, Frame> frames_;
  std::vector<std::pair<Pieces, std::shared_ptr<Offsets>>> channel_tables_;
  std::vector<std::function<void()>> when_placed_;
  struct Overwrite {
    int in, out, step;
  };
  std::vector<Overwrite> overwrites_;
  std::string layer_;
};

}  // namespace refcnn::fast
