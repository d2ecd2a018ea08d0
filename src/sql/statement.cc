#include "sql/statement.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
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
      if (Peek().kind != Kind::kString) return Unexpected("the sink's URI in single quotes");
      statement.sink_uri = Advance().text;
    }
    if (Take("WITH")) {
      TM_ASSIGN(statement.options, OptionList());
    }
    Take(";");
    TM_TRY(ExpectEnd());
    return statement;
  }

  Result<std::vector<TableName>> TargetsAlone() {
    TM_ASSIGN(auto targets, Targets());
    TM_TRY(ExpectEnd());
    return targets;
  }

 private:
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
      if (!IsName() && Peek().kind != Kind::kString) return Unexpected("an option's name");
      const Token& name = Advance();
      OptionSetting setting{.name = name.text};
      if (Take("=")) {
        if (Peek().kind == Kind::kSymbol || Peek().kind == Kind::kEnd) return Unexpected("a value");
        setting.value = Advance().text;
      }
      if (const Status valid = CheckOption(setting); !valid) {
        Error error = valid.error();
        if (error.cause.find("://") != std::string::npos) {  // It may quote a secret.
          error = {"this option cannot hold a URI", "put the sink's URI after INTO"};
        }
        return PointAt(error, sql_, name.start, name.end);
      }
      options.push_back(std::move(setting));
    } while (Take(","));
    if (enclosed) TM_TRY(Expect(")"));
    return options;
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
    Error error{fmt::format("expected {}", expected),
                "the form is CREATE CHANGEFEED FOR table [, ...] [INTO 'uri'] "
                "[WITH option[='value'], ...]; put a name with odd characters in double quotes"};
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

Result<CreateChangefeed> ParseCreateChangefeed(std::string_view sql) {
  TM_ASSIGN(auto tokens, Tokenize(sql));
  return Parser(sql, std::move(tokens)).Statement();
}

Result<std::vector<TableName>> ParseTableNames(std::string_view sql) {
  TM_ASSIGN(auto tokens, Tokenize(sql));
  return Parser(sql, std::move(tokens)).TargetsAlone();
}

}  // namespace tidemark
