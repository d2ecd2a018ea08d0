#include <malloc.h>
#include <CLI/CLI.hpp>

#include <algorithm>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/generate.h"
#include "cli/signals.h"
#include "sink/registry.h"
#include "source/registry.h"
#include "spec/options.h"

namespace tidemark::cli {
namespace {

constexpr const char* kTailExamples = R"(Examples:
  tidemark tail postgres://localhost/shop orders customers
  tidemark tail postgres://tidemark@localhost:26257 orders --with cursor=-10m,diff
  tidemark tail "dbname=shop" orders --with initial_scan=yes --with resolved=5s
  tidemark tail postgres://localhost/shop orders --with initial_scan=only > orders.ndjson

)";

constexpr const char* kRunExamples = R"(Examples:
  tidemark run postgres://localhost/shop \
    "CREATE CHANGEFEED FOR orders INTO 'kafka://localhost:9092' WITH updated, resolved='1s'"
  tidemark run postgres://localhost/shop --state /var/lib/tidemark/orders \
    "CREATE CHANGEFEED FOR orders INTO 'file:///srv/feed' WITH compression=zstd, resolved"

Sinks: kafka://host:port, file:///dir, s3://bucket/dir, webhook-https://host/path,
postgres://host/database, null://, or stdout without INTO.

)";

constexpr const char* kDropExamples = R"(Examples:
  tidemark drop postgres://localhost/shop --state /var/lib/tidemark/orders
  tidemark drop postgres://localhost/shop --slot tidemark_9c41e07b5a2d36f8
  tidemark drop postgres://localhost/shop --orphans)";

constexpr const char* kCutoverExamples = R"(Examples:
  tidemark cutover postgres://localhost/shop
  tidemark cutover postgres://localhost/shop --state /var/lib/tidemark/move)";

constexpr const char* kCheckExamples = R"(Examples:
  tidemark check postgres://localhost/shop
  tidemark check postgres://localhost/shop orders sales.items --with diff

Exits with 1 if it finds a problem.)";

constexpr const char* kGuardExamples = R"(Examples:
  tidemark guard postgres://postgres@localhost/shop
  tidemark guard postgres://postgres@localhost/shop --remove

It needs a superuser, and installs an event trigger in that database. The trigger takes a table out
of Tidemark's publications in the transaction that takes its replica identity away.)";

constexpr const char* kServeExamples = R"(Examples:
  tidemark serve postgres://localhost/shop --state /var/lib/tidemark
  tidemark serve --state /var/lib/tidemark
  PGPASSWORD=$(cat /var/lib/tidemark/password) psql -h 127.0.0.1 -p 26257 -U tidemark
  tidemark serve postgres://localhost/shop --feeds feeds.sql --http 127.0.0.1:9108
  tidemark serve --listen 0.0.0.0:26257 --tls-cert server.crt --tls-key server.key
  tidemark serve postgres://a/shop --shard postgres://b/shop --cluster etcd://e1:2379,e2:2379/shop

The password is TIDEMARK_PASSWORD, or else one that is made at the first start and kept in the
state directory. The user and the database are both tidemark. TIDEMARK_CLUSTER_KEY encrypts what
--cluster keeps in etcd.)";

constexpr const char* kVerifyExamples = R"(Examples:
  tidemark verify postgres://localhost/shop \
    "CREATE CHANGEFEED FOR orders INTO 'kafka://localhost:9092' WITH updated, resolved='1s'"
  tidemark verify postgres://localhost/shop "CREATE CHANGEFEED FOR orders INTO 'postgres://copy/shop'"

It reads files, S3, Kafka and mirrors, while writes go on, and changes nothing. It prints a line for
each key that is wrong, and then exits with 1.)";

constexpr const char* kImportExamples = R"(Examples:
  tidemark import connector.json > feed.sql
  curl -s localhost:8083/connectors/shop | tidemark import -

It reads Connect's JSON or a properties file, and changes nothing. Exits with 1 if a setting would
change the messages and has no equal.)";

constexpr const char* kDemoExamples = R"(Examples:
  tidemark demo
  tidemark demo --duration 30s | jq .)";

constexpr const char* kGenerateExamples = R"(Examples:
  source <(tidemark generate bash)
  tidemark generate man | man -l -)";

constexpr const char* kMainFooter =
    "Run 'tidemark COMMAND --help' for a command's flags and examples.\n"
    "Exit status: 0 finished or stopped by a signal, 1 failed, 2 refused before it started.";

using Handler = ExitStatus (*)(const Arguments&, const std::stop_token&);

// One value of --shard may hold several URIs with spaces between them, since TIDEMARK_SHARD has no
// other way to name several.
Result<std::vector<std::string>> SeparateShards(const Arguments& arguments) {
  std::vector<std::string> shards;
  for (const std::string& value : arguments.shards) {
    const std::string line = OneLine(value);
    const auto words = Split(line, ' ');
    if (words.empty()) return Error{"--shard is empty", "give it a URI or a connection string"};
    if (std::ranges::all_of(words, [](std::string_view word) {
          return word.starts_with("postgres") && word.find("://") != std::string_view::npos;
        })) {
      shards.insert(shards.end(), words.begin(), words.end());
    } else {
      shards.push_back(value);
    }
  }
  if (shards.size() < kShardsMax) return shards;
  return Error{"a feed has at most " + std::to_string(kShardsMax) + " shards",
               "divide them among several feeds"};
}

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "tidemark " TIDEMARK_VERSION);
    app_.footer(kMainFooter);
    // CLI11's own error would print the extra arguments, which may be parts of a statement that
    // holds a password. Execute refuses them instead.
    app_.allow_extras();
    app_.require_subcommand(0, 1);

    CLI::App& tail = AddWithSource("tail", "Print changes as JSON lines, and keep no state", Tail,
                                   kTailExamples + OptionsHelp());
    AddTargets(tail)->required();
    AddBudgets(tail);

    CLI::App& run = AddWithSource("run", "Run one durable feed; the same command again resumes it",
                                  Run, kRunExamples + OptionsHelp());
    run.add_option("STATEMENT", arguments_.statement,
                   "CREATE CHANGEFEED FOR table, ... [INTO 'uri'] [WITH option, ...]")
        ->required();
    AddState(run);
    AddFlag(run, "--http", arguments_.http, "Serve /metrics, /healthz and /readyz at HOST:PORT");
    AddBudgets(run);

    CLI::App& drop = AddWithSource("drop", "End a feed, and remove its slot and publication", Drop,
                                   kDropExamples);
    AddState(drop);
    AddFlag(drop, "--slot", arguments_.slot, "Drop this slot and its publication, without state");
    drop.add_flag("--orphans", arguments_.orphans, "Drop what a killed tail has left")
        ->envname("TIDEMARK_ORPHANS");

    AddTargets(AddWithSource("check", "List what stands in a feed's way; change nothing", Check,
                             kCheckExamples));
    AddWithSource("guard", "Keep a table writable when a migration takes its key away", Guard,
                  kGuardExamples)
        .add_flag("--remove", arguments_.remove, "Remove the guard")
        ->envname("TIDEMARK_REMOVE");
    AddServe();
    AddVerify();
    CLI::App& cutover = Add("cutover", "End a migration, once the mirror equals its source",
                            Cutover, kCutoverExamples);
    cutover.add_option("SOURCE", arguments_.source, "A PostgreSQL URI or connection string")
        ->required();
    AddState(cutover);
    Add("import", "Print the feed that takes over from a Debezium connector", Import,
        kImportExamples)
        .add_option("CONNECTOR", arguments_.connector,
                    "A file with its configuration, or - for stdin")
        ->required();
    AddFlag(Add("demo", "Show a live feed from a throwaway store", Demo, kDemoExamples),
            "--duration", arguments_.duration,
            "How long to run. Default: until Ctrl-C on a terminal, otherwise 8s");
    Add("generate", "Print the man page, or a shell's completions", nullptr, kGenerateExamples)
        .add_option("KIND", generated_, "man, bash, zsh or fish")
        ->required()
        ->check(CLI::IsMember({"man", "bash", "zsh", "fish"}));
  }

  int Execute(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      if (error.get_exit_code() == 0) return app_.exit(error);
      return Report({error.what(), "see tidemark COMMAND --help"}, kExitRefused);
    }
    if (arguments_.log_format == "json") LogAsJson();
    if (const auto extras = app_.remaining(true); !extras.empty()) {
      return Report(Unexpected(extras.front()), kExitRefused);
    }
    if (!generated_.empty()) {
      std::cout << Generate(generated_, Describe());
      return kExitOk;
    }
    if (handler_ == nullptr) {
      std::cerr << app_.help();
      return kExitRefused;
    }
    auto shards = SeparateShards(arguments_);
    if (!shards) return Report(shards.error(), kExitRefused);
    arguments_.shards = *std::move(shards);
    const SignalWatch signals;
    return handler_(arguments_, signals.token());
  }

 private:
  CLI::App& Add(const char* name, const char* summary, Handler handler, const std::string& footer) {
    CLI::App& command = *app_.add_subcommand(name, summary);
    command.footer(footer);
    command.callback([this, handler] { handler_ = handler; });
    names_.emplace_back(name);
    if (handler != nullptr) {
      AddFlag(command, "--log-format", arguments_.log_format, "How logs are written: text or json")
          ->check(CLI::IsMember({"text", "json"}));
    }
    return command;
  }

  CLI::App& AddWithSource(const char* name, const char* summary, Handler handler,
                          const std::string& footer) {
    CLI::App& command = Add(name, summary, handler, footer);
    command.add_option("SOURCE", arguments_.source, "A PostgreSQL URI or connection string")
        ->required();
    AddShards(command);
    return command;
  }

  void AddShards(CLI::App& command) {
    command
        .add_option("--shard", arguments_.shards,
                    "Another PostgreSQL with the same tables; repeatable, always in the same order")
        ->allow_extra_args(false)
        ->envname("TIDEMARK_SHARD");
  }

  // Adds a flag together with its environment variable: TIDEMARK_MAX_MEMORY for --max-memory.
  template <typename Value>
  static CLI::Option* AddFlag(CLI::App& command, const std::string& flag, Value& value,
                              const char* meaning) {
    std::string variable = "TIDEMARK" + flag.substr(1);
    for (char& c : variable) c = c == '-' ? '_' : static_cast<char>(std::toupper(c));
    return command.add_option(flag, value, meaning)->capture_default_str()->envname(variable);
  }

  void AddServe() {
    CLI::App& serve =
        Add("serve", "Run many feeds as jobs, managed with psql", Serve, kServeExamples);
    serve
        .add_option("SOURCE", arguments_.source,
                    "A PostgreSQL URI or connection string. Default: the embedded store")
        ->envname("TIDEMARK_SOURCE");
    AddShards(serve);
    AddFlag(serve, "--cluster", arguments_.cluster,
            "Share the jobs with other workers, through etcd://HOST:PORT,.../NAME");
    AddFlag(serve, "--state", arguments_.state, "The directory for tables, jobs and the password");
    AddFlag(serve, "--listen", arguments_.listen, "The address for SQL clients, as HOST:PORT");
    AddFlag(serve, "--http", arguments_.http,
            "The address for the console, the API and metrics, as HOST:PORT; or off")
        ->default_str(kUsualHttp);
    AddFlag(serve, "--feeds", arguments_.feeds,
            "A file of CREATE CHANGEFEED statements; those that have no job are run");
    AddFlag(serve, "--tls-cert", arguments_.tls_cert, "A PEM file with the certificate chain");
    AddFlag(serve, "--tls-key", arguments_.tls_key, "A PEM file with the certificate's key");
    serve.add_flag("--insecure", arguments_.insecure, "Allow connections without TLS off loopback")
        ->envname("TIDEMARK_INSECURE");
    AddFlag(serve, "--files-dir", arguments_.files_dir,
            "Where file sinks may write. Default: files, in the state directory");
    AddFlag(serve, "--retention", arguments_.retention,
            "How long history is kept: the change log, or the store's old rows");
    AddFlag(serve, "--range-size", arguments_.range_size, "The size at which a range is split");
    AddBudgets(serve);
    AddFlag(serve, "--max-sql-memory", arguments_.max_sql_memory,
            "The budget for open transactions and sorts; each may take half");
    AddFlag(serve, "--max-connections", arguments_.max_connections, "How many clients it admits")
        ->check(CLI::Range(1, 10000));
    AddFlag(serve, "--stall-timeout", arguments_.stall_timeout,
            "How long a client may leave a transaction idle, or its output unread");
  }

  void AddVerify() {
    CLI::App& verify = Add("verify", "Check a feed's output against its promises and its tables",
                           Verify, kVerifyExamples);
    verify
        .add_option("SOURCE", arguments_.source,
                    "The feed's PostgreSQL, or the Tidemark server that has its tables")
        ->required();
    verify.add_option("STATEMENT", arguments_.statement, "The feed's CREATE CHANGEFEED")
        ->required();
    AddShards(verify);
    AddFlag(verify, "--wait", arguments_.wait,
            "How long to wait for a resolved timestamp; 0 for a feed and tables that are at rest");
    AddFlag(verify, "--files-dir", arguments_.files_dir,
            "Where a server keeps its nodelocal:// sinks");
    AddFlag(verify, "--max-memory", arguments_.max_memory, "The budget for reading and sorting");
    AddFlag(verify, "--max-disk", arguments_.max_disk,
            "The budget for sorting, in TMPDIR or /var/tmp");
  }

  CLI::Option* AddTargets(CLI::App& command) {
    command
        .add_option("--with", arguments_.with, "A changefeed option, as NAME[=VALUE]; repeatable")
        ->allow_extra_args(false)
        ->envname("TIDEMARK_WITH");
    return command.add_option("TARGET", arguments_.targets,
                              "Tables, named as in SQL; patterns such as 'sales.*'; SCHEMA s or "
                              "DATABASE d; and last, EXCLUDE TABLES t");
  }

  void AddState(CLI::App& command) {
    AddFlag(command, "--state", arguments_.state, "The directory for the feed's checkpoint");
  }

  void AddBudgets(CLI::App& command) {
    AddFlag(command, "--max-memory", arguments_.max_memory,
            "The budget for rows in flight, of all feeds together");
    AddFlag(command, "--max-disk", arguments_.max_disk,
            "The budget for rows that do not fit in memory");
    AddFlag(command, "--max-log", arguments_.max_log, "The budget for PostgreSQL's change logs");
  }

  std::vector<CommandHelp> Describe() const {
    std::vector<CommandHelp> commands;
    for (const CLI::App* command : app_.get_subcommands(nullptr)) {
      commands.push_back({command->get_name(), command->get_description(), command->get_footer()});
      for (const CLI::Option* option : command->get_options()) {
        if (option == command->get_help_ptr()) continue;
        commands.back().flags.push_back({option->get_name(), option->get_description(),
                                         option->get_envname(), option->get_default_str(),
                                         option->get_items_expected_max() != 0,
                                         option->get_required()});
      }
    }
    return commands;
  }

  Error Unexpected(const std::string& word) const {
    if (word.starts_with("-")) {
      return {"there is no flag " + word.substr(0, word.find('=')), "see tidemark COMMAND --help"};
    }
    if (handler_ != nullptr) return {"too many arguments", "put a statement in double quotes"};
    const auto meant = NearMiss(word, names_);
    return {"the first argument is not a command",
            meant ? "did you mean " + std::string(*meant) + "?"
                  : "use tail, run, drop, check, guard, serve, verify, cutover, import or demo"};
  }

  CLI::App app_{"Changefeeds for PostgreSQL, and for an embedded store", "tidemark"};
  Arguments arguments_;
  std::string generated_;
  std::vector<std::string_view> names_;
  Handler handler_ = nullptr;
};

}  // namespace
}  // namespace tidemark::cli

// NOLINTNEXTLINE(bugprone-exception-escape): CLI11 throws for a flag that we declared wrongly.
int main(int argc, char** argv) {
  // Batches are freed as fast as they are made. By default glibc gives their pages back each time.
  mallopt(M_MMAP_THRESHOLD, 2 << 20);  // NOLINT(concurrency-mt-unsafe): there is one thread so far.
  mallopt(M_TRIM_THRESHOLD, 4 << 20);  // NOLINT(concurrency-mt-unsafe)
  const int status = tidemark::cli::CommandLine().Execute(argc, argv);
  if (!tidemark::HasAbandonedSinkThreads()) return status;
  // Skip the libraries' exit handlers, which would free what the abandoned threads are using.
  std::fflush(nullptr);
  std::_Exit(status);
}
