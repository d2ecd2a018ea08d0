#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "sql/setting.h"
#include "sql/table_name.h"
#include "sql/value/type.h"

// The store's statements, as parsed. The tree can hold only what the store supports.
namespace tidemark::sql::ast {

struct Expr {
  enum class Kind : uint8_t {
    kNull,
    kLiteral,    // `text`, of `type`.
    kParameter,  // `number` counts from one.
    kColumn,     // `table` may be empty.
    kStar,
    kDefault,
    kCast,
    kCall,  // `text` names a function or an operator.
    kAny,   // `text` compares the first argument with each element of the second.
    kAll,
    kIn,
    kArray,
    kAnd,
    kOr,
    kCase,        // WHEN and THEN in turn, then ELSE.
    kSimpleCase,  // As kCase, after the value that each WHEN is compared with.
  };

  Kind kind = Kind::kNull;
  std::string text;
  std::vector<Expr> args;
  std::string table;
  DataType type;
  int number = 0;
  bool distinct = false;  // Whether an aggregate has DISTINCT.
};

// The function that stands for COLLATE "C". Only a feed's query may have it.
inline constexpr const char* kCollateC = "collate c";

// An operator's name is made of these characters.
inline constexpr std::string_view kOperatorCharacters = "+-*/<>=~!@#%^&|?";

// An output column, or an assignment.
struct Named {
  std::string name;
  Expr value;
};

struct TableRef {
  TableName name;
  std::string alias;  // The table's own name, if the statement gives no alias.
};

struct Series {
  std::vector<Expr> args;
  std::string alias;
  std::string column;
};

struct Select;

// The jobs that a statement is about.
struct JobIds {
  std::shared_ptr<const Select> query;  // Gives the jobs' ids. May be null.
  bool is_one = false;                  // The statement has JOB, and an id or a name.
  std::string name;

  bool is_all() const { return query == nullptr && !is_one; }
};

// A SHOW of jobs, or of something else that the server has.
struct JobListing {
  enum class Of : uint8_t { kJobs, kWorkers, kCaptures, kConnections, kConnectionStatements };

  Of of = Of::kJobs;
  JobIds ids;
  bool awaits_end = false;          // WHEN COMPLETE
  std::optional<std::string> name;  // Of one connection.
  std::string alias;
};

struct Ordering {
  Expr value;
  bool descending = false;
  bool nulls_first = false;
};

struct Select {
  bool distinct = false;
  std::vector<Named> targets;
  // The source of the rows. At most one of `table`, `series`, `jobs` and `values` is set.
  std::optional<TableRef> table;
  std::optional<Series> series;
  std::optional<JobListing> jobs;
  std::vector<std::vector<Expr>> values;
  std::optional<Expr> as_of;
  std::optional<Expr> where;
  std::vector<Expr> group_by;
  std::optional<Expr> having;
  std::vector<Ordering> order_by;
  std::optional<Expr> limit;
  std::optional<Expr> offset;
  bool locks = false;  // FOR UPDATE or FOR SHARE.
};

struct Insert {
  enum class OnConflict : uint8_t { kFail, kSkip, kUpdate, kUpsert };

  TableRef table;
  std::vector<std::string> columns;
  Select source;  // DEFAULT VALUES is one empty row of values.
  OnConflict on_conflict = OnConflict::kFail;
  std::vector<std::string> conflict_columns;
  std::string conflict_constraint;
  std::vector<Named> assignments;
  std::optional<Expr> where;
  std::vector<Named> returning;
};

// An UPDATE; without assignments, a DELETE.
struct Modify {
  TableRef table;
  std::vector<Named> assignments;
  std::optional<Expr> where;
  std::vector<Named> returning;
};

struct ColumnDefinition {
  std::string name;
  DataType type;
  bool not_null = false;
  bool serial = false;
  std::string default_sql;
  std::string family;
};

struct CreateTable {
  TableName name;
  bool if_not_exists = false;
  std::vector<ColumnDefinition> columns;
  std::vector<std::string> key;
  std::string key_name;
};

struct DropTables {
  std::vector<TableName> names;
  bool if_exists = false;
};

struct Truncate {
  std::vector<TableName> names;
  bool restart_identity = false;
};

struct Alteration {
  enum class Kind : uint8_t { kAddColumn, kDropColumn, kRenameColumn, kRenameTable };

  Kind kind = Kind::kAddColumn;
  ColumnDefinition column;  // Holds only the name, unless the column is being added.
  std::string new_name;
  bool optional = false;  // IF EXISTS, or IF NOT EXISTS.
};

struct AlterTable {
  TableName name;
  bool if_exists = false;
  std::vector<Alteration> alterations;
};

struct SplitTable {
  TableName name;
  std::vector<std::vector<Expr>> keys;
};

struct ShowCatalog {
  enum class Kind : uint8_t { kTables, kColumns, kRanges };

  Kind kind = Kind::kTables;
  std::optional<TableName> table;
};

// What the store itself plans and runs.
using TableStatement = std::variant<Select, Insert, Modify, CreateTable, DropTables, Truncate,
                                    AlterTable, SplitTable, ShowCatalog>;

struct CopyFormat {
  enum class Header : uint8_t { kNone, kPresent, kMatch };

  bool csv = false;
  Header header = Header::kNone;
  char delimiter = '\t';
  char quote = '"';
  char escape = '"';
  std::string null = "\\N";
  std::string encoding;  // Empty for UTF-8.
};

struct CopyFrom {
  TableName table;
  std::vector<std::string> columns;
  CopyFormat format;
};

// A CREATE CHANGEFEED as it was written. Its grammar is in spec/.
struct FeedStatement {
  std::string text;
};

struct CopyTo {
  std::variant<TableStatement, FeedStatement> query;
  CopyFormat format;
};

struct ControlJob {
  enum class Action : uint8_t { kPause, kResume, kCancel, kCutOver, kAlter };

  Action action = Action::kPause;
  JobIds ids;
  std::string alteration;  // The text of an ALTER CHANGEFEED. Its grammar is in spec/.
  std::string reason;      // Of a PAUSE.
};

// CREATE, ALTER or DROP EXTERNAL CONNECTION.
struct ControlConnection {
  enum class Action : uint8_t { kCreate, kAlter, kDrop };

  Action action = Action::kCreate;
  bool is_optional = false;  // IF EXISTS, or IF NOT EXISTS.
  std::string name;
  std::string uri;
};

struct Set {
  // A setting without a value is reset. The name "all" without a value resets every setting.
  std::vector<Setting> settings;
  bool local = false;
};

struct ShowSetting {
  std::string name;
};

struct Begin {
  Set modes;
};

struct End {
  bool commit = false;
};

// DEALLOCATE, or DISCARD ALL.
struct Deallocate {
  std::string statement;  // The prepared statement to drop. Empty for all of them.
  bool resets_session = false;
};

// A statement with nothing to do here: SET CLUSTER SETTING; or CLOSE ALL or UNLISTEN, which
// connection pools send when they take a connection back.
struct NoEffect {
  std::string tag;
  std::string notice;  // May be empty.
};

using Statement =
    std::variant<TableStatement, CopyFrom, CopyTo, FeedStatement, ControlJob, ControlConnection,
                 Set, ShowSetting, Begin, End, Deallocate, NoEffect>;

}  // namespace tidemark::sql::ast
