#include "sink/iceberg/row_encoder.h"

#include <endian.h>

#include <bit>

namespace tidemark::iceberg {

KeyEncoder::KeyEncoder(const Layout& layout)
    : fields_(layout.KeyFields()),
      hasher_(layout.key.empty() ? EVP_MD_CTX_new() : nullptr, EVP_MD_CTX_free) {
  if (layout.key.empty()) TM_CHECK(EVP_DigestInit_ex(hasher_.get(), EVP_sha256(), nullptr) == 1);
}

std::string_view KeyEncoder::Encode(std::span<const std::string_view> values) {
  using enum columnar::Kind;
  key_.Clear();
  if (hasher_ != nullptr) {
    Digest(values);
    return key_.view();
  }
  for (size_t place = 0; place < fields_.size(); ++place) {
    const std::string_view value = values[place];
    const columnar::Kind kind = columnar::IsNull(value) ? kString : fields_[place].kind;
    if (kind == kInt || kind == kDate) {
      AppendInteger(columnar::NumberOf<int32_t>(value));
    } else if (kind == kLong || kind == kTimestamp || kind == kTimestampTz) {
      AppendInteger(columnar::NumberOf<int64_t>(value));
    } else {
      key_.Append(value);
    }
  }
  return key_.view();
}

std::string_view KeyEncoder::EncodeRecord(std::string_view record) {
  const char* at = record.data();
  columnar::TakeRecord(fields_, at, values_);
  return Encode(values_);
}

// Appends the count of significant bytes, and then those bytes, since short keys sort fastest.
void KeyEncoder::AppendInteger(int64_t number) {
  const auto size = (std::bit_width(static_cast<uint64_t>(number ^ (number >> 63))) + 7) / 8;
  const uint64_t bytes = size == 0 ? 0 : htobe64(static_cast<uint64_t>(number) << (64 - 8 * size));
  char* to = key_.Room(1 + sizeof bytes);
  *to = static_cast<char>(number < 0 ? 0x7F - size : 0x80 + size);
  std::memcpy(to + 1, &bytes, sizeof bytes);
  key_.Advance(1 + size);
}

// Nulls are left out, so a new column does not change the keys of older rows.
void KeyEncoder::Digest(std::span<const std::string_view> values) {
  constexpr size_t kDigestBytes = 16;
  EVP_DigestInit_ex(hasher_.get(), nullptr, nullptr);
  for (size_t place = 0; place < fields_.size(); ++place) {
    if (columnar::IsNull(values[place])) continue;
    EVP_DigestUpdate(hasher_.get(), &fields_[place].id, sizeof(int32_t));
    EVP_DigestUpdate(hasher_.get(), values[place].data(), values[place].size());
  }
  EVP_DigestFinal_ex(hasher_.get(), reinterpret_cast<unsigned char*>(key_.Room(EVP_MAX_MD_SIZE)),
                     nullptr);
  key_.Advance(kDigestBytes);
}

RowEncoder::RowEncoder(const TableVersion& version, const Layout& layout)
    : version_(version),
      fields_(layout.fields),
      key_(layout.key),
      keys_(layout),
      spans_(layout.fields.size()) {
  for (size_t place = 0; place < fields_.size(); ++place) {
    writers_.emplace_back(version.columns[place], fields_[place], version.topic);
    if (layout.key.empty()) key_.push_back(place);
  }
  values_.resize(key_.size());
}

Status RowEncoder::EncodeCell(size_t place, const Cell& cell, Bytes& out) {
  if (writers_[place].Append(cell, out)) return {};
  return columnar::NoFormFor(version_.columns[place], cell, "Iceberg", "leave that column out");
}

Result<std::string_view> RowEncoder::Encode(std::span<const Cell> cells, Bytes& out) {
  const size_t start = out.size();
  for (size_t place = 0; place < writers_.size(); ++place) {
    spans_[place].first = out.size();
    if (!writers_[place].Append(cells[place], out)) {
      const Status refused = EncodeCell(place, cells[place], out);
      out.Truncate(start);
      return refused.error();
    }
    spans_[place].second = out.size();
  }
  return KeyAmong(out);
}

std::optional<std::string_view> RowEncoder::KeyOf(std::span<const Cell> cells) {
  scratch_.Clear();
  for (const size_t place : key_) {
    spans_[place].first = scratch_.size();
    if (!writers_[place].Append(cells[place], scratch_)) return std::nullopt;
    spans_[place].second = scratch_.size();
  }
  return KeyAmong(scratch_);
}

std::string_view RowEncoder::KeyAmong(const Bytes& out) {
  for (size_t part = 0; part < key_.size(); ++part) {
    const auto [start, end] = spans_[key_[part]];
    values_[part] = {out.view().data() + start, end - start};
  }
  return keys_.Encode(values_);
}

std::string_view RowEncoder::KeyOfRecord(std::string_view record) {
  std::vector<std::string_view> all;
  const char* at = record.data();
  columnar::TakeRecord(fields_, at, all);
  for (size_t part = 0; part < key_.size(); ++part) values_[part] = all[key_[part]];
  return keys_.Encode(values_);
}

}  // namespace tidemark::iceberg
