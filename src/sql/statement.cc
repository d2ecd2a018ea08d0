#include "sql/statement.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "base/uri.h"
#include "sql/lexer.h"

namespace tidemark {
namespace {

using Kind = Token::Kind;

class Parser {
 public:
  Parser(std::string_view sql, std::vector<Token> tokens) : sql_(sql), tokens_(std::move(tokens)) {}

  Result<CreateChangefeed> Statement() {
    if (!Take("EXPERIMENTAL")) TM_TRY(Expect("CREATE"));
    TM_TRY(Expect("CHANGEFEED"));
    if (Is("INTO") || Is("WITH") || Is("AS")) return Unbuilt("changefeed queries (AS SELECT)");
    TM_TRY(Expect("FOR"));
    if ((Is("DATABASE") || Is("SCHEMA")) && IsName(1) && !Is("INTO", 1) && !Is("WITH", 1)) {
      return Unbuilt("whole databases or schemas as targets");
    }
    CreateChangefeed statement;
    TM_ASSIGN(statement.targets, Targets());
    if (Take("INTO")) {
      TM_ASSIGN(statement.sink_uri, SinkUri());
    }
    if (Take("WITH")) {
      TM_ASSIGN(statement.options, OptionList());
    }
    Take(";");
    TM_TRY(ExpectEnd());
    return statement;
  }

  Result<AlterChangefeed> Alteration() {
    form_ =
        "ALTER CHANGEFEED id, then any of: ADD table, ... [WITH initial_scan='yes']; DROP "
        "table, ...; SET option[='value'], ...; SET sink='uri'; UNSET option, ...";
    position_ = 3;
    AlterChangefeed alteration;
    do {
      TM_TRY(Clause(alteration));
    } while (Peek().kind != Kind::kEnd);
    return alteration;
  }

  Result<std::vector<TableName>> TargetsAlone() {
    TM_ASSIGN(auto targets, Targets());
    TM_TRY(ExpectEnd());
    return targets;
  }

 private:
  Status Clause(AlterChangefeed& alteration) {
    if (Take("ADD")) {
      TM_ASSIGN(const auto names, Targets());
      TM_ASSIGN(const bool scans, Take("WITH") ? ScanOption() : false);
      for (const TableName& name : names) alteration.add.push_back({name, scans});
    } else if (Take("DROP")) {
      TM_ASSIGN(const auto names, Targets());
      alteration.drop.insert(alteration.drop.end(), names.begin(), names.end());
    } else if (const bool sets = Take("SET"); sets || Take("UNSET")) {
      do {
        TM_TRY(sets ? Set(alteration) : Unset(alteration));
      } while (Take(","));
    } else {
      return Unexpected("ADD, DROP, SET or UNSET");
    }
    return {};
  }

  Result<bool> ScanOption() {
    const Token& start = Peek();
    TM_ASSIGN(const OptionSetting option, Option());
    const std::string value = Lowercase(option.value.value_or("yes"));
    if (option.name == "no_initial_scan") return false;
    if (option.name == "initial_scan" && value != "only") return value != "no";
    return PointAt({"ADD takes only initial_scan='yes' or 'no'", "give other options after SET"},
                   sql_, start.start, start.end);
  }

  Status Set(AlterChangefeed& alteration) {
    if (!Take("SINK")) {
      TM_ASSIGN(alteration.settings.emplace_back().option, Option());
      return {};
    }
    TM_TRY(Expect("="));
    TM_ASSIGN(alteration.sink_uri, SinkUri());
    return {};
  }

  Status Unset(AlterChangefeed& alteration) {
    if (!IsName() && Peek().kind != Kind::kString) return Unexpected("an option's name");
    const Token& name = Advance();
    TM_TRY(Locate(name.text == "sink" ? Error{"a job needs a sink", "use SET sink='uri'"}
                                      : CheckOptionName(name.text),
                  name));
    alteration.settings.push_back({{name.text}, true});
    return {};
  }

  Result<std::string> SinkUri() {
    if (Peek().kind != Kind::kString) return Unexpected("the sink's URI in single quotes");
    return Advance().text;
  }

  Result<std::vector<TableName>> Targets() {
    std::vector<TableName> targets;
    do {
      Take("TABLE");
      TableName& name = targets.emplace_back();
      do {
        if (Is("*")) return Unbuilt("patterns as targets");
        if (!IsName() || (name.parts.empty() && (Is("INTO") || Is("WITH")))) {
          return Unexpected("a table's name");
        }
        name.parts.push_back(Advance().text);
      } while (name.parts.size() < 3 && Take("."));
      if (Is("*")) return Unbuilt("patterns as targets");
      if (Is("FAMILY")) return Unbuilt("single column families as targets");
    } while (Take(","));
    return targets;
  }

  Result<std::vector<OptionSetting>> OptionList() {
    const bool enclosed = Is("OPTIONS") && Is("(", 1);
    if (enclosed) position_ += 2;
    std::vector<OptionSetting> options;
    do {
      TM_ASSIGN(options.emplace_back(), Option());
    } while (Take(","));
    if (enclosed) TM_TRY(Expect(")"));
    return options;
  }

  Result<OptionSetting> Option() {
    if (!IsName() && Peek().kind != Kind::kString) return Unexpected("an option's name");
    const Token& name = Advance();
    OptionSetting setting{.name = name.text};
    if (Take("=")) {
      if (Peek().kind == Kind::kSymbol || Peek().kind == Kind::kEnd) return Unexpected("a value");
      const bool is_quoted = Peek().kind == Kind::kString;
      setting.value = Advance().text;
      // Any other error would show the statement around it.
      if (!is_quoted && RedactOption(setting).value != setting.value) {
        return Error{fmt::format("the value of {} is not in quotes", name.text),
                     "write it between single quotes"};
      }
    }
    TM_TRY(Locate(CheckOption(setting), name));
    return setting;
  }

  Status Locate(const Status& status, const Token& option) const {
    if (status) return {};
    Error error = status.error();
    if (error.cause.find("://") != std::string::npos) {  // It may quote a secret.
      error = {"this option cannot hold a URI", "put the sink's URI after INTO"};
    }
    return PointAt(error, sql_, option.start, option.end);
  }

  const Token& Peek(size_t ahead = 0) const {
    return tokens_[std::min(position_ + ahead, tokens_.size() - 1)];
  }

  const Token& Advance() {
    tried_.clear();
    return tokens_[position_++];
  }

  bool IsName(size_t ahead = 0) const { return Peek(ahead).is_name(); }

  // `text` is a keyword or a symbol.
  bool Is(std::string_view text, size_t ahead = 0) const { return Peek(ahead).Is(Lowercase(text)); }

  bool Take(std::string_view text) {
    if (!Is(text)) {
      if (text.size() > 1) tried_.push_back(text);
      return false;
    }
    Advance();
    return true;
  }

  Status Expect(std::string_view text) {
    if (Take(text)) return {};
    return Unexpected(text);
  }

  Status ExpectEnd() {
    if (Peek().kind == Kind::kEnd) return {};
    std::vector<std::string> expected{"a comma"};
    expected.insert(expected.end(), tried_.begin(), tried_.end());
    return Unexpected(Join(expected, ", ") + " or the end");
  }

  Error Unexpected(std::string_view expected) const {
    Error error{
        fmt::format("expected {}", expected),
        fmt::format("the form is {}; put a name with odd characters in double quotes", form_)};
    if (const auto meant = NearMiss(Peek().text, tried_); meant && Peek().kind == Kind::kWord) {
      error.remedy = fmt::format("did you mean {}?", *meant);
    }
    return PointAt(error, sql_, Peek().start, Peek().end);
  }

  Error Unbuilt(std::string_view feature) const {
    return PointAt({fmt::format("this version of Tidemark does not have {}", feature),
                    "name each table: CREATE CHANGEFEED FOR a, b INTO 'uri' WITH options"},
                   sql_, Peek().start, Peek().end);
  }

  std::string_view sql_;
  std::string_view form_ =
      "CREATE CHANGEFEED FOR table [, ...] [INTO 'uri'] [WITH option[='value'], ...]";
  std::vector<Token> tokens_;
  size_t position_ = 0;
  std::vector<std::string_view> tried_;  // The keywords that would have been valid here.
};

}  // namespace

std::string TableName::ToString() const {
  std::vector<std::string> written;
  for (const std::string& part : parts) {
    const bool plain =
        part.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") == std::string::npos &&
        part[0] > '9';
    written.push_back(plain ? part : Enclose(part, '"'));
  }
  return Join(written, ".");
}

std::string CreateChangefeed::ToString() const {
  std::vector<std::string> names;
  for (const TableName& target : targets) {
    std::vector<std::string> parts;
    for (const std::string& part : target.parts) parts.push_back(Enclose(part, '"'));
    names.push_back(Join(parts, "."));
  }
  std::string text = "CREATE CHANGEFEED FOR " + Join(names, ", ");
  if (sink_uri) text += " INTO " + Enclose(*sink_uri, '\'');
  for (const OptionSetting& option : options) {
    text += (&option == options.data() ? " WITH " : ", ") + Enclose(option.name, '"');
    if (option.value) text += "=" + Enclose(*option.value, '\'');
  }
  return text;
}

CreateChangefeed CreateChangefeed::Redacted() const {
  CreateChangefeed shown = *this;
  if (sink_uri) shown.sink_uri = RedactUri(*sink_uri);
  for (OptionSetting& option : shown.options) option = RedactOption(option);
  return shown;
}

std::string CreateChangefeed::Description() const {
  const CreateChangefeed shown = Redacted();
  std::vector<std::string> names;
  for (const TableName& target : targets) names.push_back("TABLE " + target.ToString());
  std::vector<std::string> settings;
  for (const auto& [name, value] : shown.options) {
    settings.push_back(value ? fmt::format("{} = {}", name, Enclose(*value, '\'')) : name);
  }
  std::ranges::sort(settings);
  std::string text = "CREATE CHANGEFEED FOR " + Join(names, ", ");
  if (shown.sink_uri) text += " INTO " + Enclose(*shown.sink_uri, '\'');
  return settings.empty() ? text : fmt::format("{} WITH OPTIONS ({})", text, Join(settings, ", "));
}

Result<AlterChangefeed> ParseAlterChangefeed(std::string_view sql) {
  TM_ASSIGN(auto tokens, Tokenize(sql));
  return Parser(sql, std::move(tokens)).Alteration();
}

Result<CreateChangefeed> ParseCreateChangefeed(std::string_view sql) {
  TM_ASSIGN(auto tokens, Tokenize(sql));
  return Parser(sql, std::move(tokens)).Statement();
}

Result<std::vector<TableName>> ParseTableNames(std::string_view sql) {
  TM_ASSIGN(auto tokens, Tokenize(sql));
  return Parser(sql, std::move(tokens)).TargetsAlone();
}

}  // namespace tidemark
