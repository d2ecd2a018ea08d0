#pragma once

#include <openssl/evp.h>

#include <span>

#include "columnar/value_writer.h"
#include "sink/iceberg/state.h"

namespace tidemark::iceberg {

// Makes the bytes by which the index knows a row. No key starts with another, and keys of integers
// sort as the numbers do. Stages hold such keys, so their form is part of the journal's format. For
// one thread.
class KeyEncoder {
 public:
  explicit KeyEncoder(const Layout& layout);

  // `values` are those of Layout::KeyFields. The key is valid until the next call.
  std::string_view Encode(std::span<const std::string_view> values);
  // The same, for a record of those fields.
  std::string_view EncodeRecord(std::string_view record);

  const Fields& fields() const { return fields_; }

 private:
  void AppendInteger(int64_t number);
  void Digest(std::span<const std::string_view> values);

  Fields fields_;
  // Null for a table that has a key.
  std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> hasher_;
  std::vector<std::string_view> values_;
  Bytes key_;
};

// Makes records and keys of one table version's rows. Each error is of the kind kUnfitRow. For one
// thread. The version must outlive the encoder.
class RowEncoder {
 public:
  RowEncoder(const TableVersion& version, const Layout& layout);

  // Appends the values of the layout's fields, or nothing after an error. Returns the row's key,
  // which is valid until the next call.
  Result<std::string_view> Encode(std::span<const Cell> cells, Bytes& out);
  // Returns nothing if no stored row can have this key.
  std::optional<std::string_view> KeyOf(std::span<const Cell> cells);
  Status EncodeCell(size_t place, const Cell& cell, Bytes& out);
  // Returns the key of a record of the layout's fields.
  std::string_view KeyOfRecord(std::string_view record);

  const TableVersion& version() const { return version_; }

 private:
  std::string_view KeyAmong(const Bytes& out);

  const TableVersion& version_;
  const Fields fields_;
  std::vector<size_t> key_;  // All columns, if the table has no key.
  std::vector<columnar::ValueWriter> writers_;
  KeyEncoder keys_;
  std::vector<std::pair<size_t, size_t>> spans_;  // Where each column's value starts and ends.
  std::vector<std::string_view> values_;
  Bytes scratch_;
};

}  // namespace tidemark::iceberg
