#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/error.h"

namespace tidemark::sql {

// Turns a stream of bytes in one of iconv's encodings into UTF-8. For one thread.
class Transcoder {
 public:
  // `encoding` may also be one of PostgreSQL's names, such as WIN1252.
  static Result<Transcoder> Open(const std::string& encoding);

  // The result is valid until the next call. A character that is cut short is kept until its other
  // bytes arrive.
  Result<std::string_view> Convert(std::string_view bytes);
  Status Finish() const;

 private:
  Transcoder(void* handle, std::string encoding);
  Error NotInEncoding() const;

  std::unique_ptr<void, int (*)(void*)> handle_;
  std::string encoding_;
  std::string pending_;
  std::string converted_;
};

}  // namespace tidemark::sql
