#pragma once

#include "sink/kind.h"

namespace tidemark {

// iceberg-https://host/path, iceberg-http://, iceberg-file:///dir, or iceberg-s3://bucket/dir
OpenSink OpenIcebergSink;
LocateSink IcebergAddressOf;
// Keeps local tables below `files_dir`, wherever the URI or a catalog puts them.
ConfineSink ConfineIceberg;
GuardCredentials GuardIcebergCredentials;
ReadBackSnapshots ReadBackIceberg;

}  // namespace tidemark
