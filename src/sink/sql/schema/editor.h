#pragma once

#include <functional>
#include <span>
#include <string>

#include "sink/sql/schema/comparison.h"

namespace tidemark::mirror {

// Changes the target's schema on one connection, and keeps the ledger in step. For one thread. The
// constructor's arguments must outlive it.
class Editor {
 public:
  // Starts the name of each unique index that the mirror makes for its own use.
  static constexpr const char* kKeyPrefix = "tidemark_key_";

  Editor(pg::Connection& target, const std::string& feed_id, const Scope& scope)
      : target_(target), feed_id_(feed_id), scope_(scope) {}

  pg::Connection& target() { return target_; }
  const Scope& scope() const { return scope_; }
  const std::string& feed_id() const { return feed_id_; }

  // Runs `work` in a savepoint, or else in a transaction. If the target refuses it for good, undoes
  // it and returns false.
  Result<bool> Try(const std::function<Status()>& work);
  Result<bool> Try(const std::string& statement) {
    return Try([&] { return Run(statement); });
  }
  // Why Try has last returned false.
  const Error& refusal() const { return refusal_; }
  // Runs a statement, and logs it.
  Status Run(const std::string& statement);
  // Creates the objects in one round trip, and notes them as copies.
  Status MakeAll(std::span<const Object* const> objects);

  Result<Reading> ReadTarget(Reading::Depth depth);
  Result<Ledger> ReadLedger() { return Ledger::Load(target_, feed_id_); }
  Result<Comparison> Compare(const Reading& source, Reading::Depth depth);
  // Like Compare, and from then on the target's objects that the source has too count as copies.
  Result<Comparison> Adopt(const Reading& source, Reading::Depth depth);
  // Notes that the target's object with `key` is, or is about to be, the copy of `object`.
  Status Note(const Object& object, const std::string& key, bool is_equivalent);

  // A copy that has just been made is known only by its key. Call this before keys change.
  Status Anchor();

  // Whether the object has to be absent for as long as the mirror runs.
  bool Hinders(const Object& object) const;
  // Removes a copy, which is made again if the source still has it. Returns false for one of the
  // user's objects, or if something depends on it.
  Result<bool> Lift(const Object& copy, const Ledger& ledger);
  // Lifts the copies that the statement `drop` would take along with CASCADE.
  Result<bool> ClearWay(const std::string& drop);
  // Gives a copy a spare name, since its own is needed.
  Status SetAside(const Object& copy, const Ledger& ledger);
  // Gives the table a unique index on its key, unless it has one that upserts can use. `statement`
  // is tried first, if there is one.
  Status EnsureKey(const std::string& table, const std::string& statement = "");
  // The statement that makes the mirror's own unique index on the table's key.
  std::string OwnKeyStatement(const std::string& table) const;
  // Whether EnsureKey has anything to do.
  Result<bool> LacksKey(const std::string& table);

 private:
  pg::Connection& target_;
  const std::string& feed_id_;
  const Scope& scope_;
  Error refusal_;
};

// A name for `copy` to have for a while, quoted as its kind needs.
std::string SpareName(const Object& copy);

}  // namespace tidemark::mirror
