#pragma once

#include <map>
#include <string>
#include <vector>

#include "sink/sql/schema/ledger.h"

namespace tidemark::mirror {

// Pairs the source's objects with their copies in the target. It does no I/O. `source` and `scope`
// must outlive it.
class Comparison {
 public:
  struct Pair {
    const Object* source = nullptr;
    const Object* copy = nullptr;  // Null if the target has none.
    bool is_lifted = false;        // The mirror has removed the copy, and has to make it again.
    bool differs = false;

    bool is_misnamed() const {
      return !copy->rename.empty() && !source->name.empty() && source->name != copy->name;
    }
    bool is_misplaced() const { return !copy->move.empty() && source->schema != copy->schema; }
  };

  Comparison(const Reading& source, Reading target, Ledger ledger, const Scope& scope);
  Comparison(Comparison&&) = default;

  const Reading& target() const { return target_; }
  const Ledger& ledger() const { return ledger_; }
  // In the source's order. It has only the objects that are needed or were copied.
  const std::vector<Pair>& pairs() const { return pairs_; }
  const Pair* Find(const std::string& source_id) const;
  const Object* CopyOf(Kind kind, const std::string& own_id) const;
  // The copies of objects that the source no longer has.
  const std::vector<const Object*>& stale() const { return stale_; }

  // What the ledger has to learn from this comparison, and may forget.
  const Ledger::Entries& news() const { return news_; }
  const std::vector<std::string>& superseded() const { return superseded_; }

 private:
  bool IsInScope(const Object& object) const;
  void Inherit(const Object& object);
  void Join(Pair& pair, const Object& copy, const Ledger::Entry* entry);

  const Reading& source_;
  Reading target_;
  Ledger ledger_;
  const Scope& scope_;
  std::vector<Pair> pairs_;
  std::map<std::string, size_t> by_id_;
  std::vector<const Object*> stale_;
  Ledger::Entries news_;
  std::vector<std::string> superseded_;
};

}  // namespace tidemark::mirror
