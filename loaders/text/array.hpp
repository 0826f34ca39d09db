// Numbers in nested brackets of any kind, apart by commas or by spaces.
#pragma once

#include "loaders/reading.hpp"
#include "loaders/text/lexer.hpp"

namespace refcnn::text {

/// Whether a number, or brackets that hold numbers or nothing, come next.
bool at_array(Lexer ahead, const Reading& reading);
Tensor read_array(Lexer& in, const Reading& reading);

/// Takes the bracket that closes `open`, or returns false if another item comes first.
bool accept_close(Lexer& in, const Token& open);

/// Throws the error for a token that does not belong where it is.
[[noreturn]] void fail_on_token(const Lexer& in);

}  // namespace refcnn::text
