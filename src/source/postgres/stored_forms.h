#pragma once

#include <nlohmann/json.hpp>

#include "base/stored_json.h"
#include "base/timestamp.h"
#include "row/table.h"
#include "source/postgres/admin/publication.h"
#include "source/postgres/catalog/queries.h"
#include "source/postgres/lsn.h"

// The stored forms that checkpoints and the change log share. A record that there can be thousands
// of is a list of its fields in this order, and any other is an object with their names.
namespace tidemark {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Type, kind, delimiter, members, field_names,
                                                modifier, name, built_in_name, built_in_oid,
                                                is_enum, extension)
TM_JSON_LIST(ColumnTraits, it.is_required, it.default_kind, it.default_text, it.labels,
             it.is_generated, it.has_fill, it.fill)
TM_JSON_LIST(TablePath, it.database, it.schema, it.name)

}  // namespace tidemark

namespace tidemark::pg {

inline void to_json(nlohmann::json& json, const Lsn& lsn) { json = lsn.value; }
inline void from_json(const nlohmann::json& json, Lsn& lsn) { json.get_to(lsn.value); }
TM_JSON_LIST(Attribute, it.id, it.name, it.type_oid, it.type_modifier, it.xmin)
inline void to_json(nlohmann::json& json, const Definition& it) {
  json = std::tie(it.columns, it.key, it.last_id, it.dropped, it.key_constraint);
  if (!it.virtual_columns.empty()) json.push_back(it.virtual_columns);
}
inline void from_json(const nlohmann::json& json, Definition& it) {
  it = {json.at(0), json.at(1), json.at(2), json.at(3), json.at(4)};
  if (json.size() > 5) json.at(5).get_to(it.virtual_columns);
}
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PublicationEdition, xmin, owner)

}  // namespace tidemark::pg
