#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tidemark {

// Most commits change only the start of a checkpoint, and with many tables the rest is large.
class CheckpointSplitter {
 public:
  struct Parts {
    std::string_view start;
    std::optional<std::string_view> rest;  // Nothing if it is as it was the last time.
  };
  Parts Split(std::string_view checkpoint);

 private:
  std::string rest_;
};

}  // namespace tidemark
