// Runs the built command as a user would.
#pragma once

#include "support/support.hpp"

namespace refcnn::test {

struct Finished {
  int status;
  std::string out, err;
};

/// A working folder that starts with the Fashion-MNIST sample in it.
class Shell : public TemporaryFolder {
 public:
  Shell() {
    std::filesystem::copy(source_path("samples/fashion-mnist"), path(),
                          std::filesystem::copy_options::recursive);
  }

  /// `arguments` go through the shell.
  Finished refcnn(const std::string& arguments) const { return script("refcnn " + arguments); }

  /// Runs commands in which the word `refcnn` stands for the built command.
  Finished script(std::string commands) const {
    const std::string word = "refcnn ", command = REFCNN_COMMAND " ";
    for (size_t at = 0; (at = commands.find(word, at)) != commands.npos; at += command.size()) {
      commands.replace(at, word.size(), command);
    }
    const int status = run_shell(path(), "(" + commands + ") >.out 2>.err");
    return {status, read_file(path() / ".out"), read_file(path() / ".err")};
  }
};

}  // namespace refcnn::test
