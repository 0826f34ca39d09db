// What the command must do for itself on Windows.
#pragma once

namespace refcnn::cli {

/// Windows hands main() its arguments in a code page that holds only one script. This replaces
/// them with UTF-8, and has the console show that.
void use_utf8(int& argc, char**& argv);

}  // namespace refcnn::cli
