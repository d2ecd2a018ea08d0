#include "source/postgres/capture/fill.h"

#include "base/wire.h"
#include "log/segment.h"

namespace tidemark::pg {

void Fill::Encode(std::string& out) const {
  out.clear();
  AppendBigEndian(place.commit_lsn, out);
  AppendBigEndian(place.lsn, out);
  out += static_cast<char>(is_last);
  for (const Oid oid : {leaf, filenode, membership}) AppendBigEndian(oid, out);
  for (const Entry& entry : entries) {
    out += static_cast<char>(entry.role);
    AppendBigEndian(entry.id, out);
    out.append(entry.name) += '\0';
    out += static_cast<char>(entry.cell.is_null());
    AppendBigEndian(static_cast<uint32_t>(entry.cell.text.size()), out);
    out.append(entry.cell.text);
  }
}

Status Fill::Decode(std::string_view bytes) {
  WireReader in(bytes);
  place = {in.Read<uint64_t>(), in.Read<uint64_t>()};
  is_last = in.Read<uint8_t>() != 0;
  for (Oid* oid : {&leaf, &filenode, &membership}) *oid = in.Read<Oid>();
  entries.clear();
  while (!in.rest().empty()) {
    Entry entry{static_cast<Entry::Role>(in.Read<uint8_t>()), in.Read<uint32_t>(), in.String()};
    const bool is_null = in.Read<uint8_t>() != 0;
    const std::string_view text = in.Take(in.Read<uint32_t>());
    if (!is_null) entry.cell = Cell::Text(text);
    entries.push_back(entry);
  }
  return in.ok() ? Status() : changelog::Damaged("a fetched value cannot be read");
}

}  // namespace tidemark::pg
