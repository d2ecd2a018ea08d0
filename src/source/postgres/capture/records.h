#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "log/format.h"
#include "source/postgres/catalog/image.h"
#include "source/postgres/state.h"
#include "source/postgres/stream/pgoutput.h"

// What a capture writes to its log of changes. The segments' format version covers all of it.
//
// A transaction's data are pgoutput's messages, each after its position in the server's log. A
// change has its relation as its table, and a truncate is for every table.
namespace tidemark::pg {

// No relation has these numbers.
inline constexpr uint32_t kHeartbeatTable = 1;
// A record with just a relation's OID. It precedes that relation's first update in a transaction
// that lacks a large value.
inline constexpr uint32_t kLacksValueTable = 2;

// The subjects of notes.
inline constexpr char kLookNote = 'L';  // Follows the look's findings.
// A table's facts, from the look that has found them until that look's marker.
inline constexpr char kFoundNote = 'F';
inline constexpr char kSettledNote = 'S';  // The same facts, from the marker on.
inline constexpr char kCoverageNote = 'C';
inline constexpr char kRelationNote = 'R';
// In place of the facts of a table that is dropped, or that no feed wants any more.
inline constexpr std::string_view kNoFacts = "-";

inline changelog::Mark MarkOf(const Position& position) {
  return {position.lsn.value, position.clock, position.commit_nanos};
}
inline Position PositionOf(const changelog::Mark& mark) {
  return {{mark.position}, mark.time, mark.check};
}

struct StampedBegin {
  Begin begin;
  Timestamp timestamp;
};

// A Relation message, with what the capture has found out about a relation that may be a new
// partition.
struct Announcement {
  enum class Finding : uint8_t {
    kPresent,
    kGone,      // It had left its table by the time that the capture looked.
    kDoubtful,  // It had too, and may have belonged to any of the owners.
  };

  // The tables that the relation belonged to when its next changes were made.
  std::vector<Oid> owners;
  Finding finding = Finding::kPresent;
  std::string_view message;
};

// From when on the log has all of a table's changes. A transaction that wrote to a leaf before the
// leaf was published streams only a part of its changes, so such writers have to end first.
struct Coverage {
  Timestamp since;              // Zero until every leaf has been complete at once.
  std::map<Oid, Oid> complete;  // The leaves with no such writer left, and their memberships.
  bool was_awaited = false;     // A feed was waiting for a table of its name before it had that.
  Timestamp dropped_at;         // Zero while the table exists.
};

// Whether an update leaves out a value that its old row does not have either.
inline bool LacksValue(const Change& change) {
  return change.operation == Operation::kUpdate && !change.old_is_full &&
         HasUnavailable(change.new_cells);
}

void Encode(const StampedBegin& begin, std::string& out);
std::string Encode(const Announcement& announcement);
std::string Encode(const TableFacts& facts);
std::string Encode(const Look& look);
std::string Encode(const Coverage& coverage);

Result<StampedBegin> DecodeBegin(std::string_view bytes);
// The result's message points into `bytes`.
Result<Announcement> DecodeAnnouncement(std::string_view bytes);
Result<Relation> DecodeRelation(const Announcement& announcement);
// Reads only the start of a table's facts.
Result<ListedTable> DecodeListing(std::string_view facts);
Result<std::shared_ptr<const TableFacts>> DecodeFacts(std::string_view bytes);
Result<Look> DecodeLook(std::string_view bytes);
Result<Coverage> DecodeCoverage(std::string_view bytes);

}  // namespace tidemark::pg
