#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace tidemark::cli {

// The configuration of a Kafka Connect connector, and what has become of each setting. No message
// quotes a value, since any may be a secret.
class ConnectorSettings {
 public:
  // Takes Connect's JSON, with or without the object around `config`, or a properties file.
  static Result<ConnectorSettings> Parse(std::string_view text);

  // Returns the setting's value, and counts it as dealt with. An empty value is no value.
  std::optional<std::string> Take(const std::string& name);
  // In lower case.
  std::string TakeWord(const std::string& name, std::string_view absent);
  // Takes the settings that start with `prefix`. The result's names are without it.
  std::map<std::string, std::string> TakeAll(std::string_view prefix);
  std::vector<std::string> NamesLeft() const;

  // Notes a setting that would change the output, and has no equal.
  void Refuse(const std::string& name, const std::string& why) {
    unequal_.push_back(name + ": " + why);
  }
  // Notes what the user has to know, though the tables' messages stay the same.
  void Advise(std::string advice) { advice_.push_back(std::move(advice)); }
  const std::vector<std::string>& unequal() const { return unequal_; }
  const std::vector<std::string>& advice() const { return advice_; }

 private:
  std::map<std::string, std::string> left_;
  std::vector<std::string> unequal_;
  std::vector<std::string> advice_;
};

}  // namespace tidemark::cli
