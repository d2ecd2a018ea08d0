#include "simulation/world.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"

namespace tidemark::simulation {
namespace {

constexpr int64_t kTickNanos = 10'000'000;

struct Delivery {
  Timestamp time;
  std::optional<int> key;  // Nothing for a resolved message.
  std::optional<int> value;
};

Delivery Read(std::string_view message) {
  const auto after = [&](std::string_view label, char end) {
    const size_t at = message.find(label);
    const std::string_view rest =
        at == std::string_view::npos ? "" : message.substr(at + label.size());
    return rest.substr(0, rest.find(end));
  };
  const auto key = ParseNumber<int>(after(R"("key": [)", ']'));
  return {Timestamp::Parse(after(key ? R"("updated": ")" : R"("resolved":")", '"'))
              .value_or(Timestamp{}),
          key, ParseNumber<int>(after(R"("v": ")", '"'))};
}

std::vector<std::vector<std::string>> StreamsOf(const World& world) {
  if (world.sink_model != SinkModel::kFiles) return world.partitions;
  std::vector<std::string> lines;
  for (const auto& [name, contents] : world.files) {
    for (const std::string_view line : Split(Trim(contents), '\n')) lines.emplace_back(line);
  }
  return {lines};
}

void Apply(int key, std::optional<int> value, Rows& rows) {
  rows.erase(key);
  if (value) rows[key] = *value;
}

using Versions = std::map<std::pair<Timestamp, int>, std::optional<int>>;

// Adds to the last three.
std::string CheckStream(const std::vector<std::string>& stream, bool allows_repeats,
                        Versions& versions, std::set<Timestamp>& resolved_times, Rows& last_wins) {
  Timestamp resolved;
  std::map<int, Timestamp> newest;
  for (const std::string& message : stream) {
    const auto [time, key, value] = Read(message);
    if (!key) {
      if (time <= resolved && !allows_repeats) return "a repeat: " + message;
      resolved = std::max(resolved, time);
      resolved_times.insert(time);
      continue;
    }
    Apply(*key, value, last_wins);
    const auto [first, is_new] = versions.try_emplace({time, *key}, value);
    if (!is_new && (!allows_repeats || first->second != value)) return "a repeat: " + message;
    if (is_new && time <= resolved) return "after its resolved timestamp: " + message;
    if (is_new && time < std::exchange(newest[*key], time)) return "out of order: " + message;
  }
  return resolved.is_zero() ? "a stream has no resolved message" : "";
}

}  // namespace

World::World(uint32_t seed, Bug its_bug)
    : bug(its_bug), sink_model(static_cast<SinkModel>(seed % 3)), dice_(seed) {
  faults_left_ = 1 + Draw(6);
  rarity_ = 4 << Draw(6);
  calm_steps_ = Draw(2) == 0 ? 0 : Draw(600);
  Heartbeat();
  for (int key = 0; key < kKeys; ++key) log.back().changes[key] = key;
}

Status World::Step(const std::string& name) {
  if (!is_dead_ && faults_left_ > 0 && trace.size() >= calm_steps_ && Draw(rarity_) == 0) {
    --faults_left_;
    is_dead_ = Draw(4) != 0;
    if (is_dead_) crashes.insert((trace.empty() ? "" : trace.back()) + " / " + name);
    trace.push_back((is_dead_ ? "CRASH before " : "FAULT at ") + name);
    if (!is_dead_) return Error{"a fault", "", Retry::kWithBackoff};
  }
  if (is_dead_) return Error{"a crash"};
  trace.push_back(name);
  return {};
}

void World::MaybeWrite() {
  if (written == kTransactions || Draw(3) != 0) return;
  ++written;
  Heartbeat();
  if (Draw(12) == 0) {
    ++rewrites;
    for (Transaction& earlier : log) earlier.visible_at = 0;
    log.back().is_rewrite = true;
    for (const auto& [key, value] : RowsAt(log.back().time)) log.back().changes[key] = value + 1000;
    return;
  }
  for (int count = 1 + Draw(4); count > 0; --count) {
    const int key = Draw(kKeys);
    log.back().changes[key] = Draw(4) == 0 ? std::nullopt : std::optional(100 + Draw(900));
  }
  // A writer has waited for the earlier writers of its keys.
  for (Transaction& earlier : log) {
    const auto is_shared = [&](const auto& change) {
      return earlier.changes.contains(change.first);
    };
    if (std::ranges::any_of(log.back().changes, is_shared)) earlier.visible_at = 0;
  }
  if (Draw(3) == 0) log.back().visible_at = log.size() + Draw(12);
}

Snapshot World::TakeSnapshot() const {
  Snapshot snapshot{static_cast<uint32_t>(log.size())};
  for (uint32_t xid = 0; xid < log.size(); ++xid) {
    if (log[xid].visible_at > log.size()) snapshot.open.push_back(xid);
  }
  return snapshot;
}

Rows World::RowsIn(const Snapshot& snapshot) const {
  Rows rows;
  for (uint32_t xid = 0; xid < log.size(); ++xid) {
    if (!snapshot.Sees(xid)) continue;
    for (const auto& [key, value] : log[xid].changes) Apply(key, value, rows);
  }
  return rows;
}

void World::Heartbeat() { log.push_back({{static_cast<int64_t>(log.size() + 1) * kTickNanos}}); }

Rows World::RowsAt(Timestamp time) const {
  Rows rows;
  for (const Transaction& transaction : log) {
    if (transaction.time > time) break;
    for (const auto& [key, value] : transaction.changes) Apply(key, value, rows);
  }
  return rows;
}

std::string FindViolation(const World& world, Timestamp start) {
  Versions versions;
  std::set<Timestamp> resolved_times;
  Rows last_wins;
  for (const auto& stream : StreamsOf(world)) {
    std::string violation = CheckStream(stream, world.sink_model != SinkModel::kTransactions,
                                        versions, resolved_times, last_wins);
    if (!violation.empty()) return violation;
  }
  for (const auto& [time, changes, is_rewrite, visible_at] : world.log) {
    if (is_rewrite) continue;  // The states below show its backfill.
    for (const auto& [key, value] : changes) {
      const auto found = versions.find({time, key});
      if (time > start && (found == versions.end() || found->second != value)) {
        return fmt::format("lost: key {} at {}", key, time.ToString());
      }
    }
  }
  Rows rows;
  auto next = versions.begin();
  for (const Timestamp resolved : resolved_times) {
    for (; next != versions.end() && next->first.first <= resolved; ++next)
      Apply(next->first.second, next->second, rows);
    if (rows != world.RowsAt(resolved)) return "lost: the state at " + resolved.ToString();
  }
  return last_wins == world.RowsAt(world.log.back().time) ? "" : "a replay differs from the table";
}

}  // namespace tidemark::simulation
