#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/timestamp.h"
#include "base/units.h"
#include "row/table.h"
#include "spec/rule_options.h"

namespace tidemark {

// An enum's order is that of its words in the option table.
enum class InitialScan : uint8_t { kYes, kNo, kOnly };
enum class UnchangedValues : uint8_t { kFetch, kOmit, kFail };
enum class Changes : uint8_t { kNet, kEach };
enum class Keyless : uint8_t { kFull, kInserts };
enum class VirtualColumns : uint8_t { kOmitted, kNull };
enum class CatchUp : uint8_t { kAuto, kStream };
inline constexpr size_t kCatchUpWorkers = 2;
enum class OnGap : uint8_t { kFail, kRescan };
enum class OnRemoval : uint8_t { kEmit, kIgnore, kFail };
enum class SchemaEvents : uint8_t { kDefault, kColumnChanges };
enum class SchemaPolicy : uint8_t { kBackfill, kNoBackfill, kStop };

// How a feed names its tables' topics, before the sink adds a prefix or escapes them.
struct TopicNaming {
  bool is_full = false;      // The option full_table_name.
  bool is_debezium = false;  // Debezium's names start with the sink's prefix, or with the database.
  bool has_prefix = false;
  std::string server_name;  // Starts the transaction topic, if the sink adds no prefix to that.

  std::string Of(const TablePath& table) const;
  std::string OfTransactions(const std::string& database) const;
  // The error for two tables of a new feed that would share `topic`.
  Error Clash(std::string_view topic) const;
};

enum class OldRows : uint8_t {
  kNone,
  kWhereLogged,  // As much of each old row as the source happens to have.
  kWhole,        // Whole old rows. A table that does not log them cannot be followed.
};

// What the later stages of a feed need from its source. The source is not told why.
struct SourceNeeds {
  // Why the feed cannot take the rows of a table without a key. Empty if it can.
  std::string_view keyless_obstacle;
  bool takes_partition_topics = false;
  bool column_traits = false;  // Fill in Column::traits.
  OldRows old_rows = OldRows::kNone;
  std::string_view old_rows_option = "diff";  // The option to name in errors about old rows.
  bool log_positions = false;                 // Fill in Row::place.
  // The sink commits between events and has little room, so a checkpoint must be possible inside a
  // large transaction, and scans must finish one piece before they start the next.
  bool partial_commits = false;
  // Rows and their checkpoint commit together, so no consumer has a row past the last checkpoint.
  bool atomic_delivery = false;
  // The consumer is a copy of each table, with its unique constraints and without its history.
  bool exact_copy = false;
  bool whole_copy = false;  // That copy starts with a scan, and no row is set aside.
  // That copy is in columnar files, so it can neither fill, compute nor convert a column.
  bool columnar_copy = false;
  bool is_shard = false;  // Other sources write the same tables to the same sink.
  // The feed's last owner may still be connected, and has to be evicted.
  bool fencing = false;
  // How often the feed takes a checkpoint.
  Duration checkpoint_interval{};
  // Resolved messages or limits depend on the checkpoints, even if the feed cannot resume.
  bool shows_progress = false;
  // Describes all that a key's bytes depend on, apart from its values. Null if they depend on
  // nothing else.
  std::function<std::string(const TableVersion&)> key_form;
};

// The part of a feed's options that its source is given.
struct SourceOptions {
  InitialScan initial_scan = InitialScan::kYes;
  std::optional<Timestamp> cursor;
  std::optional<Timestamp> end_time;
  Changes changes = Changes::kNet;
  Keyless keyless = Keyless::kFull;
  VirtualColumns virtual_columns = VirtualColumns::kOmitted;
  bool marks_transactions = false;
  // Whether each partition's rows go to a topic of its own. If not given, the source decides.
  std::optional<bool> partition_topics;
  UnchangedValues unchanged_values = UnchangedValues::kFetch;
  CatchUp catch_up = CatchUp::kAuto;
  size_t catch_up_workers = kCatchUpWorkers;
  OnGap on_gap = OnGap::kFail;
  std::string slot;         // Empty if the feed makes its own.
  std::string publication;  // Empty if the feed makes its own.
  OnRemoval on_truncate = OnRemoval::kEmit;
  OnRemoval on_drop = OnRemoval::kEmit;
  SchemaEvents schema_events = SchemaEvents::kDefault;
  SchemaPolicy schema_policy = SchemaPolicy::kBackfill;
  bool splits_families = false;
  TopicNaming topics;
  RuleOptions rules;
  SourceNeeds needs;

  bool is_scan_only() const { return initial_scan == InitialScan::kOnly; }
  // Whether the feed reads on from where another client has stopped.
  bool takes_over() const { return !slot.empty(); }
  // Whether the feed ends by itself.
  bool is_bounded() const { return is_scan_only() || end_time.has_value(); }
  // Whether the feed ends within a day, so that a scan beside the stream might not finish.
  bool ends_soon() const {
    return is_scan_only() || (end_time && std::chrono::nanoseconds(end_time->wall_nanos -
                                                                   Timestamp::Now().wall_nanos) <
                                              std::chrono::days(1));
  }
};

}  // namespace tidemark
