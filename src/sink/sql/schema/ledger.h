#pragma once

#include <map>
#include <string>
#include <vector>

#include "sink/sql/schema/object.h"

namespace tidemark::mirror {

// Says which of the target's objects are copies of the source's. Only those are ever changed or
// removed. It is a table in the target, so that it commits with the DDL that it describes.
class Ledger {
 public:
  static constexpr const char* kTable = "tidemark_mirror_schema";

  struct Entry {
    std::string key;
    // The copy's Object::place. Empty while the copy is lifted, or has just been made.
    std::string place;
    // Digests of the definitions that are known to be equivalent. Each may be empty.
    std::string source;
    std::string target;

    bool operator==(const Entry&) const = default;
  };
  using Entries = std::map<std::string, Entry>;  // By the id of the source's object.

  static std::string TableDefinition();
  static Result<Ledger> Load(pg::Connection& target, const std::string& feed_id);
  static Status Put(pg::Connection& target, const std::string& feed_id, const Entries& entries);
  static Status Erase(pg::Connection& target, const std::string& feed_id,
                      const std::vector<std::string>& ids);
  static std::string DigestOf(const Object& object);

  const Entries& entries() const { return entries_; }
  const Entry* Find(const std::string& id) const;
  // The id of the source's object that `copy` stands for. Null if it is the user's own.
  const std::string* OriginOf(const Object& copy) const;

 private:
  Entries entries_;
  std::map<std::string, std::string> by_place_;
  std::map<std::string, std::string> by_key_;  // Of the entries that have no place.
};

}  // namespace tidemark::mirror
