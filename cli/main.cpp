#include <CLI/CLI.hpp>
#include <cstdio>

#include "command.hpp"
#include "console.hpp"

namespace refcnn::cli {
namespace {

void declare(CLI::App& app, const Argument& argument) {
  CLI::Option* option = std::visit(
      [&]<class T>(T* target) {
        if constexpr (std::is_same_v<T, bool>) {
          return app.add_flag(argument.names, *target, argument.help);
        } else {
          return app.add_option(argument.names, *target, argument.help)
              ->type_name(argument.value_name);
        }
      },
      argument.target);
  if (argument.names.starts_with('-')) {
    option->group(argument.group)->allow_extra_args(false);
  } else {
    option->required();
  }
  if (!argument.choices.empty()) option->check(CLI::IsMember(argument.choices));
}

int dispatch(int argc, char** argv) {
  const std::vector<Command> commands = {run_command(),     verify_command(), inspect_command(),
                                         convert_command(), emit_c_command(), bench_command()};
  CLI::App app("Runs small CNNs straight from their checkpoints, and verifies ports of them.",
               "refcnn");
  app.set_version_flag("--version", "refcnn " REFCNN_VERSION);
  app.require_subcommand(1);
  std::string examples = "Examples:\n";
  for (const Command& command : commands) {
    CLI::App& parser = *app.add_subcommand(command.name, command.summary);
    for (const Argument& argument : command.arguments) declare(parser, argument);
    std::string footer = "Examples:";
    for (const std::string& example : command.examples) footer += "\n  " + example;
    parser.footer(footer);
    examples += "  " + command.examples.front() + "\n";
  }
  app.footer(examples + "\nExit status: 0 done, 1 verify found a mismatch, 2 bad usage or file.");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    report_error(std::string(error.what()) + "; see --help");
    return kBadInput;
  }
  for (const Command& command : commands) {
    if (app.got_subcommand(command.name)) return command.run();
  }
  return kBadInput;
}

}  // namespace
}  // namespace refcnn::cli

int main(int argc, char** argv) {
  using namespace refcnn::cli;
  try {
    const int status = dispatch(argc, argv);
    if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return status;
    report_error("cannot write to standard output");
  } catch (const std::bad_alloc&) {
    report_error("out of memory");
  } catch (const std::exception& error) {
    report_error(error.what());
  }
  return kBadInput;
}
