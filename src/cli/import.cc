#include <fmt/core.h>

#include "base/file.h"
#include "cli/commands.h"
#include "cli/connector/translation.h"
#include "sink/registry.h"
#include "source/registry.h"

namespace tidemark::cli {
namespace {

Result<ConnectorSettings> ReadConnector(const std::string& path) {
  TM_ASSIGN(const std::optional<std::string> text, ReadFile(path == "-" ? "/dev/stdin" : path));
  if (!text)
    return Error{"there is no such file", "give the file with the connector's configuration"};
  return ConnectorSettings::Parse(*text);
}

// Settings that each have an equal option may still conflict in one statement.
Status CheckImported(const CreateChangefeed& feed) {
  TM_ASSIGN(const SinkChoice sink, ChooseSink(fmt::format("{}://brokers", kConnectorScheme)));
  TM_TRY(ResolveOptions(feed.options, sink.traits(), kPostgresTraits));
  return {};
}

}  // namespace

ExitStatus Import(const Arguments& arguments, const std::stop_token& /*stop*/) {
  Result<ConnectorSettings> settings = ReadConnector(arguments.connector);
  const Result<CreateChangefeed> feed = settings ? TranslateConnector(*settings) : settings.error();
  if (!feed) return Report(feed.error().In(arguments.connector), kExitRefused);
  if (const Status fit = CheckImported(*feed); !fit)
    settings->Refuse("the statement", fit.error().cause);
  fmt::print("{}\n", feed->ToReadable());
  for (const std::string& advice : settings->advice())
    fmt::print(stderr, "hint: {}\n", Printable(advice));
  for (const std::string& setting : settings->unequal())
    fmt::print(stderr, "no equal: {}\n", Printable(setting));
  return settings->unequal().empty() ? kExitOk : kExitFailed;
}

}  // namespace tidemark::cli
