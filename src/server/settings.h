#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "sql/setting.h"

namespace tidemark::server {

inline constexpr std::string_view kUserName = "tidemark";

// One session's settings. Most have only the value that says how the store behaves: it accepts any
// spelling of that, and refuses another.
class Settings {
 public:
  Result<std::string> Get(std::string_view name) const;
  bool IsOn(std::string_view name) const { return Get(name).value_or("") == "on"; }
  // A `local` one lasts until the transaction ends.
  Status Set(const sql::Setting& setting, bool local);
  void EndTransaction(bool committed);
  // What is set now is what a reset goes back to.
  void MakeInitial() { initial_ = committed_ = pending_ = current_; }

  // Those that a client is told of, by the names that it expects.
  std::vector<std::pair<std::string_view, std::string>> Reported() const;

 private:
  using Changed = std::map<std::string_view, std::string>;

  Changed initial_;
  Changed committed_;
  Changed pending_;  // What a commit keeps.
  Changed current_;
};

}  // namespace tidemark::server
