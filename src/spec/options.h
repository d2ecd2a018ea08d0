#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "spec/encoder_options.h"
#include "spec/feed_options.h"
#include "spec/sink_options.h"
#include "spec/source_options.h"
#include "spec/targets.h"
#include "spec/traits.h"

namespace tidemark {

enum class OnError : uint8_t { kFail, kPause };
enum class QueryKind : uint8_t { kNone, kPlain, kWithPrevious };

// The part of a feed's options that its job acts on.
struct JobOptions {
  std::string name;  // Empty if the job has none.
  std::string dead_letter;
  std::string metrics_label = "default";
  OnError on_error = OnError::kFail;
  // Past either limit the feed is given up. Zero is no limit.
  Duration history_age_max{};
  size_t retained_wal_max = 0;

  // The rest follows from the sink, the source and the other options.
  bool keeps_checkpoints = false;  // The sink is a CheckpointKeeper.
  // The feed only scans, and its snapshot ends with its attempt. No stream tells what has changed
  // since, so the feed cannot restart once it has sent a row.
  bool reads_one_snapshot = false;
  // If that scan ends early, the sink may keep rows that a second scan would not correct.
  bool can_leave_partial_scan = false;
  bool is_sharded = false;
  uint32_t shard = 0;
  bool is_leased = false;

  bool has_limits() const { return history_age_max != Duration::zero() || retained_wal_max != 0; }
};

// A feed's options, checked, with every default and implied value filled in. Only a job holds the
// whole; each stage gets its own part.
struct Options {
  SourceOptions source;
  EncoderOptions encoder;
  SinkOptions sink;
  FeedOptions feed;
  JobOptions job;

  // Makes these the options of one shard's pipeline.
  void SetShard(uint32_t shard);
  // Says that the pipeline may move to another worker while the old worker is still alive, so each
  // new owner must fence the previous one.
  void SetLeased();
  // Debezium's topics and names start with the prefix that the sink gives its topics. An outbox's
  // own topics do not.
  void SetDebeziumName(std::string name);
};

// An option as the user wrote it.
struct OptionSetting {
  std::string name;
  std::optional<std::string> value;
};

// Checks one setting on its own.
Status CheckOption(const OptionSetting& setting);
Status CheckOptionName(std::string_view name);

// Checks the settings together and against the sink and the source. Logs a warning for any that has
// no effect.
Result<Options> ResolveOptions(const std::vector<OptionSetting>& settings, const SinkTraits& sink,
                               const SourceTraits& source, QueryKind query = QueryKind::kNone);
Status CheckFamilies(const Targets& targets, const SinkTraits& sink, const SourceTraits& source);
// Refuses the options that a feed without saved state cannot honour.
Status CheckNeedsNoState(const Options& options);

// Returns `setting` without its secrets.
OptionSetting RedactOption(OptionSetting setting);
// Whether ${NAME} is replaced in the option's value, which is then a URI, a header or a key.
enum class Variables : uint8_t { kNone, kInUri, kInHeader, kInKey };
Variables VariablesIn(std::string_view option);

// The options that a feed keeps for its whole life, by name, where they differ from the default.
std::map<std::string, std::string> FixedOptions(const Options& options);
// Rebuilds, from the result of FixedOptions, the options that a source needs in order to remove
// what the feed has created there.
Result<SourceOptions> SourceOptionsToDrop(const std::map<std::string, std::string>& fixed);
// Whether ALTER CHANGEFEED may set or unset the option.
bool IsAlterable(std::string_view option);
// Whether the option says where a feed starts, or whether it scans there.
bool ChoosesStart(std::string_view option);

std::string OptionsHelp();
// Returns the reference page's table of options, for the test that writes that page.
std::string OptionsMarkdown();

}  // namespace tidemark
