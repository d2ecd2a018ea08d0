#pragma once

#include <map>
#include <optional>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "base/units.h"
#include "job/state_store.h"
#include "source/snapshot.h"

// A feed's surroundings, in memory, with every choice drawn from one seed.
namespace tidemark::simulation {

// Faults of the kinds that have lost rows in other systems.
enum class Bug : uint8_t {
  kNone,
  kEarlyCheckpoint,      // The sink's flush returns before it is done.
  kRestartedScan,        // A resumed scan passes by the changes to the pieces that it had finished.
  kScanDoneBeforeFlush,  // A piece is marked done before its rows are passed on.
  kSkippedCheck,         // A check of the catalog is sometimes left out.
  kKeptChangedKeys,      // A piece is sent without dropping the keys that have changed.
  kEarlySnapshot,        // A piece is sent although it lacks a commit that was streamed before.
};

enum class SinkModel : uint8_t { kPartitions, kTransactions, kFiles };

using Rows = std::map<int, int>;

struct Transaction {
  Timestamp time;
  std::map<int, std::optional<int>> changes;  // None for a heartbeat.
  bool is_rewrite = false;  // DDL has made the changes, so the stream does not have them.
  size_t visible_at = 0;    // Queries see it once the log is this long. Its id is its index.
};

// All that outlasts a crash.
class World {
 public:
  static constexpr int kKeys = 10;
  static constexpr size_t kTransactions = 25;
  // A row lies in the block that its value gives, so an update may move it.
  static constexpr int kBlocks = 5;

  World(uint32_t seed, Bug its_bug);

  int Draw(int count) { return static_cast<int>(dice_() % count); }

  // A place where the process may die, or a call may fail. Once it is dead, every step fails.
  Status Step(const std::string& name);
  void Restart() { is_dead_ = false; }
  bool is_dead() const { return is_dead_; }

  // Until there are kTransactions.
  void MaybeWrite();
  void Heartbeat();
  Rows RowsAt(Timestamp time) const;
  Snapshot TakeSnapshot() const;
  Rows RowsIn(const Snapshot& snapshot) const;

  const Bug bug;
  SinkModel sink_model;
  Instant now;

  std::vector<Transaction> log;
  size_t released = 0;  // The transactions before this one can no longer be read.
  size_t written = 0;
  int rewrites = 0;  // The catalog's version of the table.

  std::string state_file;
  std::vector<std::vector<std::string>> partitions{2};
  std::optional<std::string> kept_checkpoint;
  std::map<std::string, std::string> files;

  std::vector<std::string> trace;
  std::set<std::string> crashes;  // Each as the step that came last, and the one that did not.

 private:
  std::mt19937 dice_;
  int faults_left_ = 0;
  int rarity_ = 0;
  size_t calm_steps_ = 0;  // Without them, the faults would be spent before the first scan ends.
  bool is_dead_ = false;
};

// What is wrong with the output of a feed that started at `start` and has finished, if anything.
std::string FindViolation(const World& world, Timestamp start);

}  // namespace tidemark::simulation
