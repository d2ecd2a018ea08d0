#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "source/postgres/catalog/image.h"
#include "source/postgres/state.h"
#include "sql/value/value.h"

namespace tidemark::pg {

// A partition that has been detached streams on until it is unpublished, and the log does not say
// where it left. A change outside its bounds is surely from after that. It would hit another
// partition's row, and the drop notice would not undo it.
class DepartedLeaf {
 public:
  // Gives the text of a part of a row's key, unless the log lacks it.
  using KeyPart = std::function<std::optional<std::string_view>(size_t)>;

  // Null if `facts`, which may be null, show that the leaf has stayed.
  static std::shared_ptr<const DepartedLeaf> Of(const WatchedTable& table, Oid oid,
                                                const TableFacts* facts);

  // Whether no row with this key can have been in the leaf while that was a partition.
  bool IsStray(const KeyPart& key) const;

 private:
  struct Test {
    size_t part = 0;
    sql::Value from;  // Null for no limit, as is `to`.
    sql::Value to;
    std::optional<sql::Values> list;
  };
  using Bounds = std::vector<Test>;

  // Adds nothing, and returns false, if the text gives no bounds.
  bool Add(const std::string& text, const TableVersion& shape, std::vector<Bounds>& to);
  bool IsWithin(const std::vector<Bounds>& any, const sql::Values& key) const;

  std::vector<std::optional<sql::DataType>> types_;  // Of the key's parts that are tested.
  std::vector<Bounds> own_;
  std::vector<Bounds> others_;  // Those of the leaves that have stayed, if it has none itself.
};

}  // namespace tidemark::pg
