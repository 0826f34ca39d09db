#include <CLI/CLI.hpp>
#include <cstdio>

#include "command.hpp"
#include "console.hpp"
#include "loaders/file.hpp"
#include "signals.hpp"
#include "windows.hpp"

namespace refcnn::cli {
namespace {

CLI::Option* add_target(CLI::App& app, const Argument& argument, bool* target) {
  return app.add_flag(argument.names, *target, argument.help);
}

CLI::Option* add_target(CLI::App& app, const Argument& argument, int* target) {
  return app.add_option(argument.names, *target, argument.help)->type_name(argument.value_name);
}

// On Windows, a path that is made straight from a string does not read it as UTF-8.
CLI::Option* add_target(CLI::App& app, const Argument& argument, std::filesystem::path* target) {
  const auto take = [target](const std::string& text) { *target = path_from_text(text); };
  return app.add_option_function<std::string>(argument.names, take, argument.help)
      ->type_name(argument.value_name);
}

CLI::Option* add_target(CLI::App& app, const Argument& argument,
                        std::vector<std::filesystem::path>* target) {
  const auto take = [target](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) target->push_back(path_from_text(text));
  };
  return app.add_option_function<std::vector<std::string>>(argument.names, take, argument.help)
      ->type_name(argument.value_name);
}

CLI::Option* add_target(CLI::App& app, const Argument& argument, Passed target) {
  const auto pass_on = [target, key = argument.names.substr(2)](const CLI::results_t& values) {
    for (const std::string& value : values) {
      // A script's empty variable leaves the option unset.
      if (!value.empty()) target.options->push_back({key, value});
    }
    return true;
  };
  if (target.kind == Passed::kSwitch) {
    return app.add_flag_callback(
        argument.names, [pass_on] { pass_on({"true"}); }, argument.help);
  }
  CLI::Option* option = app.add_option(argument.names, CLI::callback_t(pass_on), argument.help);
  if (target.kind == Passed::kRepeated) option->take_all();
  return option->type_name(argument.value_name);
}

void declare(CLI::App& app, const Argument& argument) {
  CLI::Option* option =
      std::visit([&](auto target) { return add_target(app, argument, target); }, argument.target);
  if (argument.names.starts_with('-')) {
    option->group(argument.group)->allow_extra_args(false);
  } else {
    option->required();
  }
  if (!argument.choices.empty()) option->check(CLI::IsMember(argument.choices));
}

int dispatch(int argc, char** argv) {
  const std::vector<Command> commands = {run_command(),     eval_command(),    verify_command(),
                                         inspect_command(), convert_command(), quantize_command(),
                                         emit_c_command(),  bench_command()};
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
  app.footer(examples +
             "\nExit status: 0 done, 1 verify found a mismatch, 2 bad usage or file,\n"
             "3 verify found no mismatch, but could not compare every output.");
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
  guard_outputs();
  try {
#ifdef _WIN32
    use_utf8(argc, argv);
#endif
    const int status = dispatch(argc, argv);
    if (std::fflush(stdout) == 0 && !output_failed()) return status;
    end_if_pipe_closed();
    report_error("cannot write to standard output");
  } catch (const std::bad_alloc&) {
    report_error("out of memory");
  } catch (const std::exception& error) {
    report_error(error.what());
  }
  return kBadInput;
}
