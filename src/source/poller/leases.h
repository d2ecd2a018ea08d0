#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "row/table.h"
#include "source/poller/membership.h"
#include "spec/source_options.h"
#include "store/catalog.h"

namespace tidemark::poller {

// The part of a table that goes to one topic: its whole rows, or one family.
struct View {
  std::optional<uint8_t> family;
  // For a family, the positions in the descriptor of its columns and of the key's columns.
  std::vector<size_t> positions;
  TableVersion table;
};

// One version of a table: as the store defines it, and as a feed's rows point to it.
struct Lease {
  store::DescriptorPtr descriptor;
  Member member;
  TableVersion whole;
  std::vector<View> views;
  std::vector<Span> spans;  // Sorted. They hold every row that the feed's filter can let through.

  // Null if `views` has none for the family.
  const View* ViewOf(std::optional<uint8_t> family) const;
};

// Gives each row the descriptor that was valid at its timestamp. The feed's hold on the history
// keeps the descriptors that are not leased yet. A lease lasts as long as the manager, since
// encoders and sinks know a table version by its address. For any number of threads. The
// constructor's arguments must outlive the manager.
class LeaseManager {
 public:
  LeaseManager(const store::Catalog& catalog, const Targets& targets, const SourceOptions& options)
      : catalog_(catalog), targets_(targets), options_(options) {}

  // The table must exist at `timestamp`, and the feed must hold the history at that time.
  const Lease& At(uint32_t table_id, const Member& member, Timestamp timestamp);

 private:
  bool Watches(const std::string& table, std::string_view family) const;

  const store::Catalog& catalog_;
  const Targets& targets_;
  const SourceOptions& options_;
  std::mutex mutex_;
  std::map<std::tuple<const store::Descriptor*, std::string, uint32_t>, Lease> leases_;
};

}  // namespace tidemark::poller
