#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "spec/options.h"
#include "spec/targets.h"

namespace tidemark {

// Starts the stored text of a statement that uses an external connection.
inline constexpr std::string_view kStoredConnection = "USING ";

struct CreateChangefeed {
  Targets targets;
  std::optional<std::string> sink_uri;  // May hold secrets.
  std::vector<OptionSetting> options;   // Each has passed CheckOption.
  std::string query;  // What follows AS, as it was written. Its table is the one target.
  QueryKind query_kind = QueryKind::kNone;
  bool is_declared = false;  // The statement is from the file of --feeds, so it may use variables.
  // The redacted URI of each external connection that it uses, as the server last knew it. With
  // that, its job can be read even after the connection has been dropped.
  std::map<std::string, std::string> connections;

  // Returns the text that ParseStoredChangefeed reads back as this statement, secrets included.
  std::string ToString() const;
  CreateChangefeed Redacted() const;
  // Returns the statement as a user would write it, secrets included.
  std::string ToReadable() const;
  // Returns the statement as CockroachDB lists a job, with no secret.
  std::string Description() const;
  // Returns the targets, or else the query, in a form that can be compared. Job records keep it.
  std::string Selection() const;
};

// The clauses of an ALTER CHANGEFEED.
struct AlterChangefeed {
  struct Setting {
    OptionSetting option;
    bool unsets = false;
  };

  std::vector<AddedTable> add;
  std::vector<TableName> drop;
  // What ADD and DROP name with FAMILY. The table of each added one is in `add` too.
  std::vector<Target> added_families;
  std::vector<Target> dropped_families;
  // The targets that SET TABLE or ADD gives a column list and a WHERE, in place of those they had.
  std::vector<Target> restated;
  std::string query;              // What follows AS. Empty if the query stays.
  std::vector<Setting> settings;  // In the order that they were written.
  std::optional<std::string> sink_uri;
  // The tables of a RESCAN, which comes with no other clause, and its condition or an empty text.
  std::vector<TableName> rescan;
  std::string condition;
  std::string text;  // The whole statement, secrets included.

  // The name that the alteration gives the job. Empty if it sets none.
  std::string NewName() const;
};

// An error points at the place in `sql`.
Result<CreateChangefeed> ParseCreateChangefeed(std::string_view sql);
// Parses the text of CreateChangefeed::ToString. Never give it a client's text, which could then
// mark a feed as declared.
Result<CreateChangefeed> ParseStoredChangefeed(std::string_view text);
// Skips the job's id, which is the third token.
Result<AlterChangefeed> ParseAlterChangefeed(std::string_view sql);
// Reads what follows a CREATE CHANGEFEED's FOR. Commas may be left out, as between arguments.
Result<Targets> ParseTargets(std::string_view sql);
// Reads the value of exclude_columns or hash_columns.
Result<std::vector<ColumnName>> ParseColumnNames(std::string_view sql);
// Gives `statement` this query, and its table as the one target.
Status SetQuery(std::string query, CreateChangefeed& statement);

}  // namespace tidemark
