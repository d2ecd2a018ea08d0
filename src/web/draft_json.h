#pragma once

#include "job/preview.h"
#include "web/json.h"

// The API's answers about a feed that is yet to be made.
namespace tidemark::web {

// Gives each sink's form, with the formats, the envelopes and the options that it takes from
// `source`.
Json SinksJson(const SourceTraits& source);
Json OptionsJson();
Json FindingsJson(const Findings& findings);
Json PreviewJson(const Preview& preview);

}  // namespace tidemark::web
