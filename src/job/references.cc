#include "job/references.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "base/http.h"
#include "base/text.h"
#include "base/variables.h"
#include "sink/registry.h"
#include "spec/redaction.h"
#include "sql/sqlstate.h"

namespace tidemark {
namespace {

bool TakesVariables(const OptionSetting& option) {
  return option.value && VariablesIn(option.name) != Variables::kNone;
}

// Only a directory has places below it, and no path may lead out of the connection's.
Result<std::string> WithPath(std::string uri, const Uri& external) {
  if (!external.parameters.empty()) {
    return Error{"an external:// URI takes no parameters",
                 "create a connection whose own URI has them"};
  }
  if (external.path.size() <= 1) return uri;
  const Result<SinkChoice> sink = ChooseSink(uri);
  if (!sink || sink->address().exclusive_place.empty() ||
      std::ranges::count(Split(external.path, '/'), "..") != 0) {
    return Error{"only a connection to files or a bucket takes a path, and none with ..",
                 fmt::format("write {}{}", kExternalScheme, Abbreviate(external.authority, 100))};
  }
  const size_t query = std::min(uri.find('?'), uri.size());
  return uri.insert(query, PercentEncode(external.path.substr(uri[query - 1] == '/' ? 1 : 0), "/"));
}

class Filler {
 public:
  Filler(const CreateChangefeed& feed, bool reads_variables, const FindConnection& find)
      : written_(feed), reads_variables_(reads_variables), find_(find), filled_{feed} {}

  Result<FilledFeed> Run() {
    CreateChangefeed& feed = filled_.statement;
    feed.connections.clear();
    if (feed.sink_uri) {
      TM_ASSIGN(filled_.is_sink_declared, FillUri(*feed.sink_uri));
    }
    for (OptionSetting& option : feed.options) {
      if (!TakesVariables(option)) continue;
      if (VariablesIn(option.name) != Variables::kInUri) {
        if (reads_variables_) FillVariables(*option.value, Escaping::kNone);
        continue;
      }
      TM_ASSIGN(const bool is_declared, FillUri(*option.value));
      if (option.name == "dead_letter") filled_.is_dead_letter_declared = is_declared;
    }
    return std::move(filled_);
  }

 private:
  void FillVariables(std::string& text, Escaping escaping) {
    Result<std::string> expanded = Expand(text, escaping);
    if (!expanded && filled_.status) filled_.status = expanded.error();
    if (expanded) text = *std::move(expanded);
  }

  // Returns whether the place is declared.
  Result<bool> FillUri(std::string& uri) {
    if (!NamesConnection(uri)) {
      if (reads_variables_) FillVariables(uri, Escaping::kUri);
      return written_.is_declared;
    }
    TM_ASSIGN(const Uri external, Uri::Parse(uri));
    const std::string& name = external.authority;
    const auto former = written_.connections.find(name);
    const bool is_new = former == written_.connections.end();
    Result<ExternalConnection> found = Find(name, is_new ? "" : former->second);
    if (!found && is_new) return found.error();
    if (!found && filled_.status) filled_.status = found.error();
    ExternalConnection connection = found ? *found : ExternalConnection{former->second};
    filled_.statement.connections[name] = RedactUri(connection.uri);
    if (connection.is_declared) FillVariables(connection.uri, Escaping::kUri);
    TM_ASSIGN(uri, WithPath(std::move(connection.uri), external));
    return connection.is_declared;
  }

  // `former` is what the job has known the connection as, if anything.
  Result<ExternalConnection> Find(const std::string& name, const std::string& former) const {
    Result<ExternalConnection> found = find_(name);
    // A client could change the connection, and so get the secrets of a declared feed's options.
    if (written_.is_declared && !(found && found->is_declared)) {
      return SqlError(sqlstate::kNoPrivilege,
                      fmt::format("the file of --feeds declares no external connection {}",
                                  Abbreviate(name, 100)),
                      "create it in that file, before the feed");
    }
    const auto kind_of = [](const std::string& uri) {
      const Result<SinkChoice> sink = ChooseSink(MaskFiles(uri));
      return sink ? sink->traits().name : "";
    };
    if (!found || former.empty() || kind_of(found->uri) == kind_of(former)) return found;
    return Error{fmt::format("the external connection {} is now of another kind", name),
                 "change it back, or create a new feed"};
  }

  const CreateChangefeed& written_;
  const bool reads_variables_;
  const FindConnection& find_;
  FilledFeed filled_;
};

}  // namespace

bool NamesConnection(std::string_view uri) {
  return Lowercase(uri.substr(0, kExternalScheme.size())) == kExternalScheme;
}

bool NamesWhatChanges(const CreateChangefeed& feed) {
  return !feed.connections.empty() || NamesFile(feed.ToString());
}

bool FilledFeed::HasValuesOf(const FilledFeed& other) const {
  return statement.sink_uri == other.statement.sink_uri &&
         std::ranges::equal(statement.options, other.statement.options, {}, &OptionSetting::value,
                            &OptionSetting::value);
}

Result<FilledFeed> FillIn(const CreateChangefeed& feed, const FindConnection& find) {
  return Filler(feed, feed.is_declared, find).Run();
}

Result<FilledFeed> FillIn(const CreateChangefeed& feed) {
  const FindConnection refuse = [](const std::string& /*name*/) {
    return Error{"only a server's feed can use an external connection",
                 "give the URI itself, with its secrets as ${NAME} or ${file:PATH}"};
  };
  TM_ASSIGN(FilledFeed filled, Filler(feed, true, refuse).Run());
  TM_TRY(filled.status);
  return filled;
}

Status CheckVariablesStay(const AlterChangefeed& alteration, const CreateChangefeed& feed) {
  if (!feed.is_declared) return {};
  std::vector<std::string> uris{alteration.sink_uri.value_or("")};
  for (const auto& setting : alteration.settings) uris.push_back(setting.option.value.value_or(""));
  for (const std::string& text : uris) {
    if (const auto sink = ChooseSink(text)) TM_TRY(sink->CheckCredentialsStay());
  }
  const auto has_one = [](const OptionSetting& option) {
    return TakesVariables(option) && HasVariables(*option.value);
  };
  const auto is_read_header = [&](const OptionSetting& option) {
    return VariablesIn(option.name) == Variables::kInHeader && has_one(option);
  };
  const bool moves_header =
      alteration.sink_uri && std::ranges::any_of(feed.options, is_read_header);
  if (!moves_header && !HasVariables(alteration.sink_uri.value_or("")) &&
      std::ranges::none_of(alteration.settings, has_one, &AlterChangefeed::Setting::option)) {
    return {};
  }
  return SqlError(sqlstate::kNoPrivilege, "only the file of --feeds says where a variable goes",
                  "change that file, cancel the job, and restart the server");
}

}  // namespace tidemark
