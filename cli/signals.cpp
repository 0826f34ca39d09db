#include "signals.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>

#include "loaders/file_writer.hpp"

namespace refcnn::cli {
namespace {

void end_by_signal(int number) {
  remove_unfinished_files();
  std::signal(number, SIG_DFL);
  std::raise(number);
}

/// A signal that the parent ignores, as nohup does, stays ignored.
void handle_signal(int number, void (*handler)(int)) {
  if (std::signal(number, handler) == SIG_IGN) std::signal(number, SIG_IGN);
}

[[maybe_unused]] volatile std::sig_atomic_t pipe_closed = 0;

}  // namespace

void guard_outputs() {
  for (const int number : {SIGINT, SIGTERM}) handle_signal(number, end_by_signal);
#ifndef _WIN32
  for (const int number : {SIGHUP, SIGQUIT}) handle_signal(number, end_by_signal);
  handle_signal(SIGPIPE, [](int) { pipe_closed = 1; });
  std::signal(SIGXFSZ, SIG_IGN);
  // An output file must not get the number of a closed stream, and with it all that is printed.
  for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; ++stream) {
    if (fcntl(stream, F_GETFD) == -1) open("/dev/null", O_RDONLY);
  }
#endif
}

void end_if_pipe_closed() {
#ifndef _WIN32
  if (pipe_closed != 0) end_by_signal(SIGPIPE);
#endif
}

}  // namespace refcnn::cli
