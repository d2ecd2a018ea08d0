#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "sql/setting.h"

namespace tidemark::server {

inline constexpr std::string_view kUserName = "tidemark";

// Keeps one session's settings. Most have a single value, which says how the store behaves: Set
// accepts any spelling of that value, and refuses any other. For one thread at a time.
class Settings {
 public:
  Result<std::string> Get(std::string_view name) const;
  bool IsOn(std::string_view name) const { return Get(name).value_or("") == "on"; }
  // A `local` setting lasts until the transaction ends.
  Status Set(const sql::Setting& setting, bool local);
  void EndTransaction(bool committed);
  // Makes the current values those that a reset goes back to.
  void MakeInitial() { initial_ = committed_ = pending_ = current_; }

  // Returns the settings that are reported to a client, under the names that clients expect.
  std::vector<std::pair<std::string_view, std::string>> Reported() const;

 private:
  using Changed = std::map<std::string_view, std::string>;

  Changed initial_;
  Changed committed_;
  Changed pending_;  // What a commit keeps.
  Changed current_;
};

}  // namespace tidemark::server
