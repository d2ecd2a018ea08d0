#pragma once

#include <span>
#include <string>
#include <vector>

#include "sink/iceberg/state.h"

namespace tidemark::iceberg {

// Tells the rows of one source partition by their keys.
class PartitionBounds {
 public:
  // `text` is as source/postgres/catalog/bounds.h describes it. Returns nothing if a bound has no
  // form in its field.
  static std::optional<PartitionBounds> Parse(std::string_view text, const TableVersion& version,
                                              const Layout& layout);

  // `key` has the values of Layout::KeyFields.
  bool Contains(std::span<const std::string_view> key) const;

 private:
  struct Test {
    size_t part = 0;
    columnar::Kind kind = columnar::Kind::kString;
    bool is_numeric_text = false;
    std::string from;  // Each of these is a value, or is empty.
    std::string to;
    std::optional<std::vector<std::string>> in;
    std::vector<PartitionBounds> outside;

    int Compare(std::string_view left, std::string_view right) const;
    bool Holds(std::span<const std::string_view> key) const;
  };

  static PartitionBounds Read(const Json& tests, const TableVersion& version, const Layout& layout);

  std::vector<Test> tests_;
};

}  // namespace tidemark::iceberg
