#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "spec/options.h"
#include "spec/targets.h"

namespace tidemark {

struct CreateChangefeed {
  Targets targets;
  std::optional<std::string> sink_uri;  // May hold secrets.
  std::vector<OptionSetting> options;   // Each has passed CheckOption.
  std::string query;  // What follows AS, as it was written. Its table is the one target.
  QueryKind query_kind = QueryKind::kNone;
  bool is_declared = false;  // It is from the server's own file, so it may use variables.

  // What ParseStoredChangefeed reads as this one, secrets included.
  std::string ToString() const;
  CreateChangefeed Redacted() const;
  // As CockroachDB lists a job, and with no secret.
  std::string Description() const;
};

// The clauses of an ALTER CHANGEFEED.
struct AlterChangefeed {
  struct Setting {
    OptionSetting option;
    bool unsets = false;
  };

  std::vector<AddedTable> add;
  std::vector<TableName> drop;
  std::vector<Setting> settings;  // In their order.
  std::optional<std::string> sink_uri;
  std::string text;  // The whole statement, secrets included.
};

// An error points at the place in `sql`.
Result<CreateChangefeed> ParseCreateChangefeed(std::string_view sql);
// The same, but for text that no client has written.
Result<CreateChangefeed> ParseStoredChangefeed(std::string_view text);
// It passes by the job's id, which is the third token.
Result<AlterChangefeed> ParseAlterChangefeed(std::string_view sql);
// Reads what follows a CREATE CHANGEFEED's FOR. Commas may be left out, as between arguments.
Result<Targets> ParseTargets(std::string_view sql);

}  // namespace tidemark
