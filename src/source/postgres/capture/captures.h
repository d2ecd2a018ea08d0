#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <vector>

#include "source/postgres/capture/capture.h"
#include "source/postgres/capture/roll.h"
#include "source/postgres/config.h"

namespace tidemark::pg {

// A feed's place in a capture.
struct Seat {
  std::shared_ptr<Capture> capture;
  std::shared_ptr<Member> member;
  std::stop_token moved;  // Stopped when the feed is moved to another capture.

  // Tells the capture and its publication what the feed watches now.
  void Claim(const FeedCatalog& catalog, Interest interest) const;
};

// What a feed with this catalog needs, leaving out what only a running feed knows.
Interest InterestOf(const Config& config, const FeedCatalog& catalog);

// The captures that a process has of one database. New feeds share one for each publication. It
// starts with its first feed, and ends with its last. The lasting captures and their members are
// listed in a file, which is written before anything is created at the server. For any number of
// threads.
class Captures {
 public:
  // The file of a shard after the first has its number as a suffix.
  Captures(std::string source, CaptureSpace space, uint32_t shard);
  ~Captures();

  // Reads the file, and opens the logs. It may be repeated, and must precede all that changes
  // anything.
  Status Load();
  // Makes a feed known that exists already, with its last checkpoint. A feed that no capture lists,
  // such as one from release 0.1.0, gets a capture of its own on the slot that it has.
  Status Keep(const Config& config, const std::string& identity, const Checkpoint& checkpoint);
  // Starts the captures. The members that are not among `feeds` are removed, if that is given.
  Status Start(const std::set<std::string>* feeds, const std::stop_token& stop);

  // Starts the feed's capture, if Keep has made all its members known, and `identity` is that of
  // its database.
  void StartFor(const std::string& feed_id, const std::string& identity);

  // Sets the names of the slot and the publication that the feed has. If it `is_new`, they are
  // those that it would get now.
  void Name(Config& config, bool is_new) const;
  // The pool of the feeds that need no fencing. It closes when nothing uses it.
  std::shared_ptr<Pool> SharedPool();
  // Null while another feed has the turn. The server has few replication connections, so only one
  // new feed at a time opens its own ahead.
  std::shared_ptr<void> TakeWarmUpTurn();

  // Returns the feed's seat, and gives it one if it has none. A seat in a capture that is not
  // lasting is the caller's alone.
  Result<Seat> Enter(const Config& config, const std::string& identity);
  // The capture that a new feed would join, or null.
  std::shared_ptr<Capture> FindOpen(const Config& config) const;
  // Closes `capture` to new feeds, and takes the new feed `feed_id` out of it.
  void Close(const Capture& capture, const std::string& feed_id);
  // Takes out a feed that is not durable. That needs no connection.
  void Withdraw(const std::string& feed_id);
  // Takes the feed out of its capture, and drops what no other feed needs. Returns false if the
  // feed's own names are not those of any capture, and so may be left over from an earlier release.
  Result<bool> Leave(const Config& config, Connection& connection);

  // Records what a feed writes to. Returns the outputs of all the feeds of its publication.
  Result<std::vector<std::string>> NoteOutput(const Config& config, const std::string& output);
  // The slot of another feed that writes to `output`.
  std::optional<std::string> FindOtherWriter(const Config& config, const std::string& output) const;

  // Drops the captures that have no feed left, and saves what could not be saved before.
  Status Sweep(Connection& connection);
  std::vector<std::shared_ptr<Capture>> List() const;

 private:
  struct Entry {
    CaptureRecord record;
    std::shared_ptr<Capture> capture;
    bool is_forming = false;  // Its feeds are about to be moved in.
  };

  // The caller of these holds `mutex_`.
  Status LoadOnce();
  Result<Entry*> Add(CaptureRecord record);
  Status OpenLogs(Entry& entry);
  Entry* FindByFeed(const std::string& feed_id) const;
  Entry* FindOpenEntry(const Config& config) const;
  std::shared_ptr<Member> AddMember(Entry& entry, const std::string& feed_id, bool is_durable);
  void RemoveMember(Entry& entry, const std::string& feed_id);
  std::shared_ptr<Pool> Pooled();
  Status Save();

  Status Move(const std::string& slot, const Members::List& holders, const std::stop_token& stop);
  Status Drop(const Entry& entry, bool drops_publication, Connection& connection) const;
  // Where a capture that was made by a move has a copy of its record.
  std::string SpareRollOf(const std::string& slot) const;
  std::string DirectoryOf(const std::string& slot) const { return space_.state + "/log/" + slot; }

  const std::string source_;
  const CaptureSpace space_;
  const std::string path_;
  std::atomic<bool> has_moved_ = false;  // Some capture was made by a move.

  std::mutex sweep_mutex_;
  mutable std::mutex mutex_;
  std::weak_ptr<Pool> pool_;
  std::map<std::string, std::unique_ptr<Entry>> entries_;  // By slot.
  std::map<std::string, std::stop_source> moves_;          // By feed. See Seat::moved.
  std::vector<std::weak_ptr<Capture>> passing_;            // The captures that are not lasting.
  std::optional<Status> loaded_;
  bool is_dirty_ = false;
  std::mutex warm_up_mutex_;
  std::weak_ptr<void> warm_up_turn_;
};

}  // namespace tidemark::pg
