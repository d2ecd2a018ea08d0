#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "pg/connection.h"
#include "row/row.h"

namespace tidemark::pg {

// A record of a capture's log of values: what a fetch has found for one update that lacks a large
// value. Fills are in the order of their updates. An End of that log says that no fill follows for
// the transactions up to its mark.
struct Fill {
  // Names an update.
  struct Place {
    uint64_t commit_lsn = 0;
    uint64_t lsn = 0;
    auto operator<=>(const Place&) const = default;
  };

  // The fetch has taken the update's column `name` for the column that has this id now. A feed that
  // knows better must not use what was read.
  struct Entry {
    enum class Role : uint8_t {
      kPremise,  // The whole fill depends on the column, as on a part of the key.
      kValue,    // `cell` is the column's value at the update's timestamp.
      kGone,     // The column has been dropped or retyped, so no later read will find its value.
    };
    Role role = Role::kPremise;
    uint32_t id = 0;
    std::string_view name;
    Cell cell;
  };

  Place place;
  bool is_last = true;  // No later change of the key is sure to follow.
  // Unless `leaf` is zero, the values hold only if that leaf has had this file and this membership
  // since the update. A rewrite, or a time out of the publication, leaves no trace in the stream.
  Oid leaf = 0;
  Oid filenode = 0;
  Oid membership = 0;
  std::vector<Entry> entries;

  void Encode(std::string& out) const;
  // The entries then point into `bytes`.
  Status Decode(std::string_view bytes);
};

}  // namespace tidemark::pg
