#include "sql/lexer.h"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>

#include "base/text.h"
#include "base/units.h"
#include "base/utf8.h"
#include "sql/parse/protobuf.h"
#include "sql/sqlstate.h"

// libpg_query exports these symbols, but its header does not declare them.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
extern __thread sig_atomic_t pg_query_initialized;
void MemoryContextInit();
void SetDatabaseEncoding(int encoding);
}
// NOLINTEND(readability-identifier-naming)

namespace tidemark {
namespace {

// Sets up and frees one thread's state in libpg_query. The library would set the state up by
// itself, but then takes a pthread key for each thread and never gives it back, and a process has
// only 1,024 keys.
class ParserThread {
 public:
  ParserThread() {
    constexpr int kUtf8 = 6;
    if (!owned_) return;
    pg_query_initialized = 1;
    MemoryContextInit();
    SetDatabaseEncoding(kUtf8);
  }
  ParserThread(const ParserThread&) = delete;
  ParserThread& operator=(const ParserThread&) = delete;
  ~ParserThread() {
    if (!owned_) return;
    pg_query_exit();
    pg_query_initialized = 0;
  }

 private:
  // False if a program that embeds Tidemark has already set up libpg_query on this thread.
  const bool owned_ = pg_query_initialized == 0;
};

// The value of a string or a quoted name, in any of PostgreSQL's spellings.
std::optional<std::string> Unquote(std::string_view quoted) {
  if (quoted.starts_with('\'') && quoted.find('\'', 1) == quoted.size() - 1) {
    return std::string(quoted.substr(1, quoted.size() - 2));
  }
  const PgQueryProtobufParseResult parsed =
      pg_query_parse_protobuf(fmt::format("SELECT {}", quoted).c_str());
  std::optional<std::string> value;
  if (parsed.error == nullptr) {
    const auto tree =
        sql::Unpack<PgQuery__ParseResult>(pg_query__parse_result__descriptor, parsed.parse_tree);
    const PgQuery__Node& node = *tree->stmts[0]->stmt->select_stmt->target_list[0]->res_target->val;
    value = node.node_case == PG_QUERY__NODE__NODE_A_CONST
                ? node.a_const->sval->sval
                : node.column_ref->fields[0]->string->sval;
  }
  pg_query_free_protobuf_parse_result(parsed);
  return value;
}

Token::Kind KindOf(const PgQuery__ScanToken& token, char first_byte) {
  switch (token.token) {
    case PG_QUERY__TOKEN__IDENT:
      return first_byte == '"' ? Token::Kind::kQuotedName : Token::Kind::kWord;
    case PG_QUERY__TOKEN__UIDENT:
      return Token::Kind::kQuotedName;
    case PG_QUERY__TOKEN__SCONST:
    case PG_QUERY__TOKEN__USCONST:
      return Token::Kind::kString;
    case PG_QUERY__TOKEN__ICONST:
    case PG_QUERY__TOKEN__FCONST:
      return Token::Kind::kNumber;
    default:
      return token.keyword_kind == PG_QUERY__KEYWORD_KIND__NO_KEYWORD ? Token::Kind::kSymbol
                                                                      : Token::Kind::kWord;
  }
}

// Refuses characters that come from word processors and web pages, and that look like another
// character or like nothing. PostgreSQL would take any character beyond ASCII for a letter.
Status CheckForLookalikes(std::string_view sql, const Token& word) {
  struct Range {
    uint32_t first;
    uint32_t last;
    const char* name;
  };
  constexpr auto kLookalikes = std::to_array<Range>({
      {0xA0, 0xA0, "a no-break space"},
      {0x202F, 0x202F, "a no-break space"},
      {0x2000, 0x200A, "a typographic space"},
      {0x3000, 0x3000, "a wide space"},
      {0xAD, 0xAD, "an invisible character"},
      {0x200B, 0x200B, "an invisible character"},
      {0x200E, 0x200F, "an invisible character"},
      {0x2028, 0x202E, "an invisible character"},
      {0x205F, 0x2060, "an invisible character"},
      {0xFEFF, 0xFEFF, "a byte order mark"},
      {0x2013, 0x2014, "a typographic dash"},
      {0x2018, 0x201F, "a typographic quote"},
  });
  std::string_view rest = sql.substr(word.start, word.end - word.start);
  while (!IsAscii(rest)) {
    const size_t start = word.end - rest.size();
    const uint32_t code = TakeCodePoint(rest);
    for (const auto& [first, last, name] : kLookalikes) {
      if (code < first || code > last) continue;
      return PointAt({fmt::format("the statement has {} (U+{:04X})", name, code),
                      "type that place again; or, if it is part of a name, put that in \" \""},
                     sql, start, word.end - rest.size());
    }
  }
  return {};
}

Result<std::vector<Token>> Convert(const PgQuery__ScanResult& scanned, std::string_view sql) {
  std::vector<Token> tokens;
  for (size_t index = 0; index < scanned.n_tokens; ++index) {
    const PgQuery__ScanToken& raw = *scanned.tokens[index];
    if (raw.token == PG_QUERY__TOKEN__SQL_COMMENT || raw.token == PG_QUERY__TOKEN__C_COMMENT) {
      continue;
    }
    Token token{.kind = KindOf(raw, sql[raw.start]),
                .is_keyword = raw.keyword_kind != PG_QUERY__KEYWORD_KIND__NO_KEYWORD,
                .start = static_cast<size_t>(raw.start)};
    // The scanner ends some quoted tokens early, so each token is read up to the start of the next.
    const size_t next =
        index + 1 < scanned.n_tokens ? scanned.tokens[index + 1]->start : sql.size();
    token.end = sql.find_last_not_of(" \t\r\n\f", next - 1) + 1;
    const std::string_view spelling = sql.substr(token.start, token.end - token.start);
    if (token.is_quoted()) {
      auto value = Unquote(spelling);
      if (!value) {
        return PointAt({"a quoted text has a bad escape", "correct the escape"}, sql, token.start,
                       token.start + 1);
      }
      token.text = *std::move(value);
    } else {
      TM_TRY(CheckForLookalikes(sql, token));
      token.text = Lowercase(token.kind == Token::Kind::kWord ? CutToName(spelling) : spelling);
    }
    tokens.push_back(std::move(token));
  }
  const size_t end = tokens.empty() ? 0 : tokens.back().end;
  tokens.push_back({.start = end, .end = end});
  return tokens;
}

// The offset from which a URI may hold a secret, even if the user forgot its scheme.
size_t SecretsFrom(std::string_view text) {
  const size_t at = std::min(text.find("://"), text.find('?'));
  return at == std::string_view::npos ? at : at + (text[at] == '?' ? 1 : 3);
}

// Hides the values of the options that are secrets. `marked` follows `before` in the statement.
void HideSecretOptions(std::string& before, std::string& marked) {
  for (const std::string_view name : {"hash_key", "_auth_header", "_headers"}) {
    for (size_t at = 0; (at = Lowercase(before).find(name, at)) != std::string::npos;) {
      at += name.size();
      const std::string rest = before.substr(at) + marked;
      const size_t value = rest.find_first_not_of("= \t\r\n");
      if (value == std::string::npos || (rest[value] != '\'' && rest.find('=') > value)) continue;
      // A quote in a secret looks like its end, so only a quote before a comma counts as the end.
      const size_t end =
          rest[value] == '\'' ? before.find("',", at + value + 1) : std::string::npos;
      before.replace(at, end == std::string::npos ? end : end + 1 - at, "='...'");
      if (end == std::string::npos) marked = "...";
    }
  }
}

Error ScanError(const PgQueryError& problem, std::string_view sql) {
  const size_t at = OffsetOfCharacter(sql, std::max(problem.cursorpos, 1) - 1);
  return PointAt({WithoutQuotation(problem.message),
                  "put values such as '10s' in single quotes, and write a quote inside one twice"},
                 sql, at, at + OffsetOfCharacter(sql.substr(at), 1));
}

}  // namespace

std::string_view CutToName(std::string_view text) { return CutToBytes(text, 63); }

Result<std::vector<Token>> Tokenize(std::string_view sql) {
  if (sql.size() > kStatementBytesMax) {
    return SqlError(sqlstate::kLimitExceeded,
                    fmt::format("the statement is longer than {}", FormatBytes(kStatementBytesMax)),
                    "divide it; send large values as parameters, and many rows with COPY");
  }
  if (!IsUtf8(sql) || sql.find('\0') != std::string_view::npos) {
    return SqlError(sqlstate::kBadEncoding, "the statement is not UTF-8 text", "save it as UTF-8");
  }
  thread_local const ParserThread thread;  // Every parse calls Tokenize first.
  const PgQueryScanResult scan = pg_query_scan(std::string(sql).c_str());
  auto tokens =
      scan.error != nullptr
          ? ScanError(*scan.error, sql)
          : Convert(*sql::Unpack<PgQuery__ScanResult>(pg_query__scan_result__descriptor, scan.pbuf),
                    sql);
  pg_query_free_scan_result(scan);
  return tokens;
}

Error PointAt(Error error, std::string_view sql, size_t start, size_t end) {
  constexpr size_t kContextCharactersMax = 90;
  constexpr size_t kMarkedBytesMax = 40;
  std::string before(sql.substr(0, start));
  std::string marked(sql.substr(start, end - start));
  HideSecretOptions(before, marked);
  if (const size_t uri = SecretsFrom(before); uri != std::string::npos) {
    // A quote in a password looks like the URI's end, so only a quote before WITH counts as the
    // end.
    const size_t quote = before.find('\'', uri);
    const std::string after = Lowercase(OneLine(before.substr(std::min(quote, before.size()))));
    const bool closed = after.starts_with("' with") || (after == "'" && NearMiss(marked, {"with"}));
    before.replace(uri, (closed ? quote : before.size()) - uri, "...");
    if (!closed) marked = "...";
  }
  if (const size_t uri = SecretsFrom(marked); uri != std::string::npos) {
    marked = marked.substr(0, uri) + "...";
  }
  before.erase(0, before.rfind('\n') + 1);
  std::ranges::replace(before, '\t', ' ');
  if (const size_t width = CountCharacters(before); width > kContextCharactersMax) {
    before.replace(0, OffsetOfCharacter(before, width - kContextCharactersMax), "...");
  }
  marked = Abbreviate(OneLine(marked), kMarkedBytesMax);
  error.cause +=
      fmt::format("\n  {}{}\n  {}{}", before, marked, std::string(CountCharacters(before), ' '),
                  std::string(std::max<size_t>(CountCharacters(marked), 1), '^'));
  if (error.sqlstate.empty()) error.sqlstate = sqlstate::kSyntaxError;
  return error;
}

}  // namespace tidemark
