#include <CLI/CLI.hpp>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/signals.h"
#include "sql/options.h"

namespace tidemark::cli {
namespace {

constexpr const char* kTailExamples = R"(Examples:
  tidemark tail postgres://localhost/shop orders customers
  tidemark tail "dbname=shop" orders --with initial_scan=yes --with resolved=5s
  tidemark tail postgres://localhost/shop orders --with initial_scan=only > orders.ndjson

)";

constexpr const char* kRunExamples = R"(Examples:
  tidemark run postgres://localhost/shop \
    "CREATE CHANGEFEED FOR orders INTO 'kafka://localhost:9092' WITH updated, resolved='1s'"
  tidemark run postgres://localhost/shop --state /var/lib/tidemark/orders \
    "CREATE CHANGEFEED FOR orders INTO 'file:///srv/feed' WITH compression=zstd, resolved"

Sinks: kafka://host:port, file:///dir, null://, or stdout without INTO.

)";

constexpr const char* kDropExamples = R"(Examples:
  tidemark drop postgres://localhost/shop --state /var/lib/tidemark/orders
  tidemark drop postgres://localhost/shop --slot tidemark_9c41e07b5a2d36f8
  tidemark drop postgres://localhost/shop --orphans)";

constexpr const char* kCheckExamples = R"(Examples:
  tidemark check postgres://localhost/shop
  tidemark check postgres://localhost/shop orders sales.items --with diff

Exits with 1 if it finds a problem.)";

constexpr const char* kMainFooter =
    "Run 'tidemark COMMAND --help' for a command's flags and examples.\n"
    "Exit status: 0 finished or stopped by a signal, 1 failed, 2 refused before it started.";

using Handler = ExitStatus (*)(const Arguments&, const std::stop_token&);

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "tidemark " TIDEMARK_VERSION);
    app_.footer(kMainFooter);
    // CLI11 would print them, and they may be part of a statement that holds a password.
    app_.allow_extras();
    app_.require_subcommand(0, 1);

    CLI::App& tail = Add("tail", "Print changes as JSON lines, and keep no state", Tail,
                         kTailExamples + OptionsHelp());
    AddTargets(tail)->required();
    AddMaxMemory(tail);

    CLI::App& run = Add("run", "Run one durable feed; the same command again resumes it", Run,
                        kRunExamples + OptionsHelp());
    run.add_option("STATEMENT", arguments_.statement,
                   "CREATE CHANGEFEED FOR table, ... [INTO 'uri'] [WITH option, ...]")
        ->required();
    AddState(run);
    AddMaxMemory(run);

    CLI::App& drop =
        Add("drop", "End a feed, and remove its slot and publication", Drop, kDropExamples);
    AddState(drop);
    drop.add_option("--slot", arguments_.slot, "Drop this slot and its publication, without state")
        ->envname("TIDEMARK_SLOT");
    drop.add_flag("--orphans", arguments_.orphans, "Drop what a killed tail has left")
        ->envname("TIDEMARK_ORPHANS");

    AddTargets(
        Add("check", "List what stands in a feed's way; change nothing", Check, kCheckExamples));
  }

  int Execute(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      if (error.get_exit_code() == 0) return app_.exit(error);
      return Report({error.what(), "see tidemark COMMAND --help"}, kExitRefused);
    }
    if (const auto extras = app_.remaining(true); !extras.empty()) {
      return Report(Unexpected(extras.front()), kExitRefused);
    }
    if (handler_ == nullptr) {
      std::cerr << app_.help();
      return kExitRefused;
    }
    const SignalWatch signals;
    return handler_(arguments_, signals.token());
  }

 private:
  CLI::App& Add(const char* name, const char* summary, Handler handler, const std::string& footer) {
    CLI::App& command = *app_.add_subcommand(name, summary);
    command.footer(footer);
    command.callback([this, handler] { handler_ = handler; });
    command.add_option("SOURCE", arguments_.source, "A PostgreSQL URI or connection string")
        ->required();
    names_.emplace_back(name);
    return command;
  }

  CLI::Option* AddTargets(CLI::App& command) {
    command
        .add_option("--with", arguments_.with, "A changefeed option, as NAME[=VALUE]; repeatable")
        ->allow_extra_args(false)
        ->envname("TIDEMARK_WITH");
    return command.add_option("TARGET", arguments_.targets, "Tables, named as in SQL");
  }

  void AddState(CLI::App& command) {
    command.add_option("--state", arguments_.state, "The directory for the feed's checkpoint")
        ->capture_default_str()
        ->envname("TIDEMARK_STATE");
  }

  void AddMaxMemory(CLI::App& command) {
    command.add_option("--max-memory", arguments_.max_memory, "The budget for rows in flight")
        ->capture_default_str()
        ->envname("TIDEMARK_MAX_MEMORY");
  }

  Error Unexpected(const std::string& word) const {
    if (word.starts_with("-")) {
      return {"there is no flag " + word.substr(0, word.find('=')), "see tidemark COMMAND --help"};
    }
    if (handler_ != nullptr) return {"too many arguments", "put a statement in double quotes"};
    const auto meant = NearMiss(word, names_);
    return {"the first argument is not a command",
            meant ? "did you mean " + std::string(*meant) + "?" : "use tail, run, drop or check"};
  }

  CLI::App app_{"Changefeeds for PostgreSQL", "tidemark"};
  Arguments arguments_;
  std::vector<std::string_view> names_;
  Handler handler_ = nullptr;
};

}  // namespace
}  // namespace tidemark::cli

int main(int argc, char** argv) { return tidemark::cli::CommandLine().Execute(argc, argv); }
