#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/bytes.h"
#include "spec/sink_options.h"

namespace tidemark {

// Writes the parts of one Avro container file: a header, and then any number of blocks.
class AvroContainer {
 public:
  explicit AvroContainer(Compression compression);

  void WriteHeader(std::string_view schema, const std::map<std::string, std::string>& metadata,
                   Bytes& out) const;
  // Writes nothing if `count` is zero.
  void WriteBlock(std::string_view records, size_t count, Bytes& out) const;

 private:
  Compression compression_;
  std::string sync_marker_;
};

}  // namespace tidemark
