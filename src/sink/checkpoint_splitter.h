#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tidemark {

// Splits each checkpoint into a short start and the rest, so that a keeper can skip writing a rest
// that has not changed. Most commits change only the start, and with many tables the rest is large.
// For one thread. The parts are valid until the next call, and while the checkpoint lives.
class CheckpointSplitter {
 public:
  struct Parts {
    std::string_view start;
    std::optional<std::string_view> rest;  // Nothing if the rest is unchanged since the last call.
  };
  Parts Split(std::string_view checkpoint);

 private:
  std::string rest_;
};

}  // namespace tidemark
