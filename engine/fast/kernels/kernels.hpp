// The SIMD kernels, as a table for one instruction set. They see only pointers and sizes.
//
// Channels are the innermost axis. Unless a call says otherwise, a kernel reads and writes whole
// vectors of them: the caller pads its buffers, and the lanes past the last channel hold anything.
// An element's arithmetic never depends on how the work was cut up, so neither do its bits.
#pragma once

#include <cstdint>
#include <limits>
#include <string>

#include "fast/kernels/quantized_calls.hpp"
#include "graph/ops.hpp"

namespace refcnn::fast {

/// A clamp, which every kernel applies as it stores, and then any other function.
struct Activation {
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
  bool has_low = false, has_high = false;
  Unary::Kind then = Unary::kIdentity;
  float alpha = 0, beta = 0;
  /// Where not null, a leaky ReLU's slope for each channel, padded to whole vectors.
  const float* slopes = nullptr;

  Activation() = default;
  explicit Activation(const Unary& op);

  /// For a call whose rows start with this channel.
  Activation from_channel(int64_t channel) const {
    Activation shifted = *this;
    if (slopes != nullptr) shifted.slopes += channel;
    return shifted;
  }
};

/// Applies `activation.then` where it has no vector form.
void activate_scalars(const Activation& activation, const float* in, float* out, int64_t length);

/// Floats that a later call will read, to be fetched into the cache meanwhile. They need not exist.
struct Prefetch {
  std::uintptr_t address = 0;
  int64_t count = 0;

  Prefetch() = default;
  Prefetch(const float* base, int64_t offset, int64_t floats)
      : address(reinterpret_cast<std::uintptr_t>(base) + offset * sizeof(float)), count(floats) {}
};

/// out[out_rows[m] + n] = activation(bias[n] + residual[residual_rows[m] + n] +
///                                   sum over k of a[rows[m] + columns[k]] * weights[k][n])
///
/// Reading `a` through two tables makes this one kernel a convolution of any kernel, stride and
/// layout, and lets it read channels that a split or a shuffle left scattered.
struct GemmCall {
  const float* a;
  const std::int32_t* rows;
  int64_t row_count;
  const std::int32_t* columns;
  int64_t depth;
  /// [depth][vectors * lanes].
  const float* weights;
  int vectors;
  /// Null to go on from the sums that are in `out`.
  const float* bias;
  float* out;
  const std::int32_t* out_rows;
  /// May be null.
  const float* residual;
  const std::int32_t* residual_rows;
  /// Null to leave the sums as they are.
  const Activation* activation;
  Prefetch prefetch;
  /// Whether `out` is too large to be in the cache.
  bool far_output = false;
};

/// Rows of pixels.
template <class Float>
struct Pixels {
  Float* data;
  int64_t row_stride, pixel_stride;

  Float* at(int64_t y, int64_t x) const { return data + y * row_stride + x * pixel_stride; }
};

struct Window {
  int64_t height, width, stride_y, stride_x, dilation_y, dilation_x;

  /// What so many outputs read.
  int64_t rows_for(int64_t rows) const {
    return (rows - 1) * stride_y + (height - 1) * dilation_y + 1;
  }
  int64_t columns_for(int64_t columns) const {
    return (columns - 1) * stride_x + (width - 1) * dilation_x + 1;
  }
};

/// A depthwise convolution, or a maximum, of an input that already has its padding.
struct WindowCall {
  /// A ring of `ring_rows` rows, in which the first window starts at `first_row`.
  Pixels<const float> in;
  int64_t first_row, ring_rows;
  Pixels<float> out;
  /// Added to the sums. Its data may be null, and is never that of `out`.
  Pixels<const float> residual;
  int64_t rows, columns, vectors;
  Window window;
  /// For each vector of channels, the bias and then each tap's weight. Null for a maximum.
  const float* weights;
  const Activation* activation;
};

/// The taps of each output position on one axis: those from first[i] up to first[i + 1].
struct TapTable {
  const std::int32_t* first;
  const std::int32_t* index;
  const float* weight;
};

/// Each output is the weighted sum, or the largest, of its row taps by its column taps.
struct ResampleCall {
  Pixels<const float> in;
  Pixels<float> out;
  int64_t first_row, last_row, columns, vectors;
  TapTable y, x;
  bool largest;
};

/// Winograd's F(m x m, 3 x 3), for m of 2 or 4 at a stride of 1, and for m of 2 at a stride of 2.
///
/// A tile's inputs and the weights become planes(), and each of its sums() adds up the products of
/// the next terms() planes. Only at a stride of 2 is that more than one.
struct WinogradForm {
  int m, stride;

  constexpr int side() const { return (m - 1) * stride + 3; }
  constexpr int planes() const { return side() * side(); }
  constexpr int sum_side() const { return stride == 1 ? side() : 3; }
  constexpr int sums() const { return sum_side() * sum_side(); }
  constexpr int terms_on_axis(int i) const { return stride == 1 || i == 1 ? 1 : 2; }
  constexpr int terms(int sum) const {
    return terms_on_axis(sum / sum_side()) * terms_on_axis(sum % sum_side());
  }
};

/// Some tiles of an image, and where their planes or sums lie.
struct WinogradTiles {
  WinogradForm form;
  /// The range of tiles, which are numbered row by row.
  int64_t first, count, tiles_across;
  /// The image that is read or written.
  int64_t height, width, vectors;
  float* planes;
  int64_t plane_stride, tile_stride, vector_stride;
};

struct WinogradInput {
  WinogradTiles tiles;
  Pixels<const float> in;
  int64_t pad_top, pad_left;
  /// A pixel of zeros.
  const float* zeros;
};

struct WinogradOutput {
  WinogradTiles tiles;
  Pixels<float> out;
  /// Its data may be null.
  Pixels<const float> residual;
  const float* bias;
  const Activation* activation;
};

/// All 36 products of F(4x4, 3x3) for one vector of outputs, on a map of at most 4 tiles. With so
/// few tiles, reading transformed weights from memory takes longer than transforming them each
/// time.
struct WinogradFewTiles {
  static constexpr int kTiles = 4;
  /// [vectors of channels][36][kTiles][lanes].
  const float* inputs;
  int64_t channels;
  /// [channels][9][lanes].
  const float* weights;
  /// [36][kTiles][lanes].
  float* products;
};

/// Rows of an elementwise operand. A `step` of 0 repeats one value along the row; else it is 1.
struct Operand {
  const float* data;
  int64_t row_stride, step;
};

/// out = activation(function(a, b, c)). Touches exactly `length` floats of each row.
struct ElementwiseCall {
  enum Function { kCopy, kAdd, kSub, kMul, kDiv, kMin, kMax, kPow, kMulAdd, kPRelu };
  Function function;
  Operand a, b, c;
  float* out;
  int64_t out_stride, rows, length;
  const Activation* activation;
};

/// Rows of float32, or of a type of one byte. A `step` of 0 repeats one value along the row.
struct MixedRows {
  std::byte* data;
  DType dtype;
  /// In elements.
  int64_t row_stride, step;
};

/// Compares `a` with `b`; or takes `b` where `a` is not 0, and else `c`; or converts `a` to
/// float32. Touches exactly `length` elements of each row, which are at least a vector.
struct MaskCall {
  enum Function { kCompare, kSelect, kConvert };
  Function function;
  Compare::Kind comparison;
  MixedRows a, b, c, out;
  int64_t rows, length;
};

/// At least a vector of neighbouring lines, each of `size` elements. Touches exactly those.
struct LinesCall {
  enum Function { kSoftmax, kLogSoftmax, kSum, kMean, kL2, kMax, kMin, kArgMax, kArgMin };
  Function function;
  const float* in;
  const std::int32_t* in_offsets;
  /// Floats, or int64 for a position. Only a softmax has `out_offsets`.
  void* out;
  const std::int32_t* out_offsets;
  int64_t size, lines;
};

/// Rows of `length` neighbouring floats.
struct RowsCall {
  const float* in;
  const std::int32_t* in_offsets;
  float* out;
  const std::int32_t* out_offsets;
  int64_t rows, length;
};

/// Writes three rows of `channels`: the first pixel, the sums of the distances from it, and the
/// sums of their squares.
struct MomentsCall {
  const float* in;
  int64_t pixel_stride, pixels, channels;
  float* out;
};

/// out = activation((in - mean) * factor + shift), times the slope where that is negative.
struct StandardizeCall {
  const float* in;
  int64_t in_stride;
  float* out;
  int64_t out_stride, pixels, channels;
  const float *means, *factors, *shifts, *slopes;
  const Activation* activation;
};

/// out[o * plane_stride + p] = activation(bias[o] + sum over k of in[p + taps[k]] * weights[k][o]),
/// for exactly `pixels` values of p.
struct PlanarCall {
  static constexpr int64_t kMostOutputs = 3, kFewestVectors = 8;
  const float* in;
  const std::int32_t* taps;
  int64_t depth;
  const float *weights, *bias;
  int64_t outputs, pixels;
  float* out;
  int64_t plane_stride;
  const Activation* activation;
};

/// The weighted sum, or the largest, of some rows of exactly `length` floats, at least a vector.
struct BlendCall {
  const float* in;
  int64_t row_stride;
  const std::int32_t* index;
  const float* weight;
  int64_t taps, length;
  float* out;
  bool largest;
};

/// out[row * out_stride + column] = in[column * in_stride + row], for exactly these.
struct TransposeCall {
  /// In a row, and in a column.
  static constexpr int64_t kFewestBytes = 16;
  /// 1 or 4.
  int64_t element_size;
  const void* in;
  int64_t in_stride;
  void* out;
  int64_t out_stride, rows, columns;
};

struct Kernels {
  std::string isa;
  int lanes, registers;
  /// The most vectors that one GemmCall takes, and how many it is fastest with.
  int most_vectors, best_vectors;
  void (*gemm)(const GemmCall&);
  /// Does nothing but multiply and add, and returns how many operations that was.
  double (*fma_loop)(int64_t iterations);
  void (*window)(const WindowCall&);
  void (*resample)(const ResampleCall&);
  /// From [9][count] taps to [planes][count].
  void (*winograd_weights)(WinogradForm form, const float* taps, int64_t count, float* planes);
  void (*winograd_input)(const WinogradInput&);
  void (*winograd_few_tiles)(const WinogradFewTiles&);
  void (*winograd_output)(const WinogradOutput&);
  void (*elementwise)(const ElementwiseCall&);
  void (*mask)(const MaskCall&);
  void (*across_lines)(const LinesCall&);
  void (*softmax_rows)(const RowsCall&, bool logarithm);
  /// Gives each row a mean of 0 and a variance of 1, then scales and shifts each element.
  void (*normalize_rows)(const RowsCall&, const float* weight, const float* bias, float eps);
  void (*moments)(const MomentsCall&);
  void (*standardize)(const StandardizeCall&);
  void (*planar)(const PlanarCall&);
  void (*blend_rows)(const BlendCall&);
  void (*transpose)(const TransposeCall&);
  QuantizedKernels quantized;
};

/// The tables that this build and this machine share, best first.
const std::vector<Kernels>& supported_kernels();

}  // namespace refcnn::fast
