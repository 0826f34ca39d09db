// ATen's windows and Fourier transforms. A transform gives its real and imaginary parts on one more
// axis, as torch.view_as_real does.
#include <cmath>
#include <numbers>

#include "graph/shapes.hpp"
#include "models/pt2/call.hpp"

namespace refcnn {
namespace {

/// hann_window and hamming_window.
Value cosine_window(AtenCall& call) {
  Algebra& math = call.math;
  const int64_t length = call.integer("window_length");
  const double period = double(call.flag("periodic", true) ? length : length - 1);
  const bool hann = call.node.op == "hann_window";
  const double alpha = call.real("alpha", hann ? 0.5 : 0.54),
               beta = call.real("beta", hann ? 0.5 : 0.46);
  if (length == 1) return math.filled({1}, Value::real(1));
  const Value steps =
      converted(call, math.range(Value::whole(0), Value::whole(length), Value::whole(1)));
  return math.shifted(
      math.scaled(math.unary(Unary::kCos, math.scaled(steps, 2 * std::numbers::pi / period)),
                  -beta),
      alpha);
}

/// Python's torch.stft has padded the signal already.
Value stft(AtenCall& call) {
  Algebra& math = call.math;
  const Value x = call.self();
  const int64_t length = call.integer("n_fft");
  const int64_t used =
      call.has("window") ? call["window"].size() : call.integer("win_length", length);
  if (used < 1 || used > length || length > x.size(-1))
    fail("a frame of {} does not fit its window or its signal", length);
  for (const char* name : {"win_length", "return_complex"}) call.find(name);
  const std::vector<double> given =
      call.has("window") ? call["window"].reals() : std::vector(used, 1.0);
  const double scale = call.flag("normalized") ? 1 / std::sqrt(double(length)) : 1;
  std::vector<double> window(length);
  for (int64_t i = 0; i < used; ++i) window[(length - used) / 2 + i] = given[i] * scale;
  const Value parts =
      math.spectra(x.rank() == 1 ? math.reshape(x, {1, -1}) : x, window,
                   call.integer("hop_length", length / 4), call.flag("onesided", true));
  const Value result = math.permute(parts, {0, 2, 3, 1});
  return x.rank() == 1 ? math.reshape(result, Algebra::squeezed(result.shape, Shape{0})) : result;
}

/// Of a real signal, along one axis.
Value fourier_transform(AtenCall& call) {
  Algebra& math = call.math;
  const Shape axes = call.has("dim") ? call.integers("dim") : Shape{-1};
  if (axes.size() != 1) fail("it is supported only along one axis");
  const int64_t axis = resolve_axis(axes[0], call.self().shape.size());
  Value rows = math.transpose(call.self(), axis, -1);
  const int64_t length = call.integer("n", rows.size(-1));
  if (length != rows.size(-1))
    rows = math.apply(Pad{{0}, {std::clamp<int64_t>(length, 0, 1 << 30) - rows.size(-1)}}, {rows});
  // The result is divided by the length to the power of half of this.
  const std::string norm = call.text("norm", "backward");
  const int64_t halves = call.integer("normalization", norm == "ortho"     ? 1
                                                       : norm == "forward" ? 2
                                                                           : 0);
  const Value parts =
      math.spectrum(math.as_real(rows), call.flag("onesided", call.node.op != "fft_fft"));
  return math.transpose(math.scaled(parts, std::pow(double(length), -0.5 * double(halves))), axis,
                        -2);
}

}  // namespace

AtenOperators aten_signal_operators() {
  return {
      {"_fft_r2c", fourier_transform}, {"fft_fft", fourier_transform},
      {"fft_rfft", fourier_transform}, {"hamming_window", cosine_window},
      {"hann_window", cosine_window},  {"stft", stft},
  };
}

}  // namespace refcnn
