// The steps from a float network to an int8 one, in their order.
#pragma once

#include "models/network.hpp"
#include "quantizer/samples.hpp"
#include "refcnn/quantize.hpp"

namespace refcnn::quantizer {

/// Also fills the report, but for what is written.
Network quantize_network(const Network& source, const Calibration& calibration,
                         const QuantizeOptions& options, QuantizeReport& report);

}  // namespace refcnn::quantizer
