#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/error.h"
#include "row/row.h"
#include "source/postgres/lsn.h"

// The messages of pgoutput's protocol 1, with text values.
namespace tidemark::pg {

struct Begin {
  Lsn commit_lsn;
  int64_t commit_nanos = 0;  // Since the Unix epoch.
  uint32_t xid = 0;
};

struct Commit {
  Lsn end_lsn;
};

// The transaction was replicated from elsewhere, and its commit time is whatever that side said.
struct Origin {};

struct Relation {
  struct Attribute {
    std::string name;
    uint32_t type_oid = 0;
    int32_t type_modifier = -1;
    bool in_identity = false;
  };

  uint32_t oid = 0;
  std::string schema;
  std::string name;
  bool identity_is_full = false;
  std::vector<Attribute> attributes;
};

struct Change {
  Operation operation = Operation::kInsert;
  uint32_t relation_oid = 0;
  std::span<const Cell> old_cells;  // Empty if the message has none.
  bool old_is_full = false;         // Otherwise only the identity's cells mean anything.
  std::span<const Cell> new_cells;
};

struct Truncate {
  std::vector<uint32_t> relation_oids;
};

struct LogicalMessage {
  bool transactional = false;
  std::string_view prefix;
  std::string_view content;
};

// Announces a type's name. It is ignored, since the catalog says more about the type.
struct TypeNotice {};

using PgoutputMessage =
    std::variant<Begin, Commit, Origin, Relation, Change, Truncate, LogicalMessage, TypeNotice>;

// Decodes pgoutput's messages, one at a time. For one thread. A malformed message is an error.
class PgoutputDecoder {
 public:
  // The views in the result point into `bytes`, and into this decoder until its next call.
  Result<PgoutputMessage> Decode(std::string_view bytes);

 private:
  std::vector<Cell> old_cells_;
  std::vector<Cell> new_cells_;
};

// PostgreSQL counts microseconds from 2000. Times that nanoseconds cannot hold are clamped.
int64_t UnixNanos(int64_t postgres_micros);
int64_t PostgresMicros(int64_t unix_nanos);

}  // namespace tidemark::pg
