#include <fmt/core.h>

#include <algorithm>

#include "base/http.h"
#include "base/text.h"
#include "base/uri.h"
#include "spec/redaction.h"
#include "spec/statement.h"

// A statement as it is stored, and as it is shown.
namespace tidemark {
namespace {

constexpr const char* kDeclared = "DECLARED ";

// Returns the target as CockroachDB lists it.
std::string Describe(const Target& target) {
  const std::vector<std::string>& parts = target.name.parts;
  const std::string any{kWildcard};
  const TableName first{{parts.front()}};
  const bool is_whole =
      parts.size() > 1 && !first.is_pattern() && parts[1] == any && parts.back() == any;
  if (!is_whole) return "TABLE " + target.ToString();
  return (parts.size() == 3 ? "DATABASE " : "SCHEMA ") + first.ToString() + target.RulesToString();
}

// Returns the part of the statement before INTO.
std::string Opening(const CreateChangefeed& feed, bool always_quotes) {
  if (!feed.query.empty()) return "CREATE CHANGEFEED";
  std::vector<std::string> names;
  for (const Target& target : feed.targets.items) {
    names.push_back(always_quotes ? target.ToString(true) : Describe(target));
  }
  return "CREATE CHANGEFEED FOR " + Join(names, ", ") + feed.targets.FiltersToString(always_quotes);
}

}  // namespace

std::string CreateChangefeed::ToString() const {
  std::string text;
  for (const auto& [name, uri] : connections)
    text += fmt::format("{}{} {} ", kStoredConnection, name, PercentEncode(uri));
  text += (is_declared ? kDeclared : "") + Opening(*this, true);
  if (sink_uri) text += " INTO " + Enclose(*sink_uri, '\'');
  for (const OptionSetting& option : options) {
    text += (&option == options.data() ? " WITH " : ", ") + Enclose(option.name, '"');
    if (option.value) text += "=" + Enclose(*option.value, '\'');
  }
  // The newline is needed because the query may end in a comment.
  return query.empty() ? text : text + " AS " + query + "\n";
}

std::string CreateChangefeed::ToReadable() const {
  std::string text = Opening(*this, false);
  if (sink_uri) text += "\n  INTO " + Enclose(*sink_uri, '\'');
  for (const OptionSetting& option : options) {
    text += (&option == options.data() ? "\n  WITH " : ",\n    ") + option.name;
    if (option.value) text += "=" + Enclose(*option.value, '\'');
  }
  return query.empty() ? text : text + "\n  AS " + query;
}

CreateChangefeed CreateChangefeed::Redacted() const {
  CreateChangefeed shown = *this;
  shown.is_declared = false;
  if (sink_uri) shown.sink_uri = RedactUri(*sink_uri);
  for (OptionSetting& option : shown.options) option = RedactOption(option);
  return shown;
}

std::string CreateChangefeed::Description() const {
  const CreateChangefeed shown = Redacted();

  std::vector<std::string> settings;
  for (const auto& [name, value] : shown.options) {
    settings.push_back(value ? fmt::format("{} = {}", name, Enclose(*value, '\'')) : name);
  }
  std::ranges::sort(settings);
  std::string text = Opening(*this, false);
  if (shown.sink_uri) text += " INTO " + Enclose(*shown.sink_uri, '\'');
  if (!settings.empty()) text += fmt::format(" WITH OPTIONS ({})", Join(settings, ", "));
  return query.empty() ? text : text + " AS " + query;
}

std::string CreateChangefeed::Selection() const {
  return query.empty() ? targets.ToSortedString() : OneLine(query);
}

Result<CreateChangefeed> ParseStoredChangefeed(std::string_view text) {
  const auto take_word = [&] {
    const std::string_view word = text.substr(0, text.find(' '));
    text.remove_prefix(std::min(word.size() + 1, text.size()));
    return word;
  };
  std::map<std::string, std::string> connections;
  while (ConsumePrefix(text, kStoredConnection)) {
    std::string& uri = connections[std::string(take_word())];
    TM_ASSIGN(uri, PercentDecode(take_word(), "a stored connection"));
  }
  const bool is_declared = ConsumePrefix(text, kDeclared);
  TM_ASSIGN(CreateChangefeed statement, ParseCreateChangefeed(text));
  statement.is_declared = is_declared;
  statement.connections = std::move(connections);
  return statement;
}

}  // namespace tidemark
