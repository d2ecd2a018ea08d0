#include "sql/copy/transcoder.h"

#include <fmt/core.h>
#include <iconv.h>

#include <cerrno>

#include "base/text.h"
#include "sql/sqlstate.h"

namespace tidemark::sql {

Transcoder::Transcoder(void* handle, std::string encoding)
    : handle_(handle, iconv_close), encoding_(std::move(encoding)) {}

Result<Transcoder> Transcoder::Open(const std::string& encoding) {
  std::string name = Lowercase(encoding);
  if (name.starts_with("win") && IsDigit(name[3])) name.replace(0, 3, "cp");
  iconv_t handle = iconv_open("UTF-8", name.c_str());
  if (reinterpret_cast<intptr_t>(handle) != -1) return Transcoder(handle, encoding);
  return SqlError(sqlstate::kBadParameterValue,
                  fmt::format("there is no encoding \"{}\"", Abbreviate(encoding, 40)),
                  "use a name such as 'WIN1252', 'LATIN1' or 'UTF-16'");
}

Result<std::string_view> Transcoder::Convert(std::string_view bytes) {
  pending_ += bytes;
  converted_.resize(4 * pending_.size());
  char* in = pending_.data();
  size_t in_left = pending_.size();
  char* out = converted_.data();
  size_t out_left = converted_.size();
  if (iconv(handle_.get(), &in, &in_left, &out, &out_left) == SIZE_MAX && errno != EINVAL) {
    return NotInEncoding();
  }
  pending_.erase(0, pending_.size() - in_left);
  return std::string_view(converted_.data(), out);
}

Status Transcoder::Finish() const { return pending_.empty() ? Status() : NotInEncoding(); }

Error Transcoder::NotInEncoding() const {
  return SqlError(sqlstate::kBadEncoding, fmt::format("the data is not in {}", encoding_),
                  "correct COPY's ENCODING");
}

}  // namespace tidemark::sql
