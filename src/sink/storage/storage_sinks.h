#pragma once

#include "sink/kind.h"

namespace tidemark {

// file:///path, or nodelocal://1/path
OpenSink OpenFileSink;
LocateSink FileAddressOf;
// Puts a nodelocal path below `files_dir`, and refuses any path outside `files_dir`.
ConfineSink ConfineFiles;

// s3://bucket/path, or gs://bucket/path
OpenSink OpenS3Sink;
LocateSink S3AddressOf;

// Reads back both directories and buckets.
ReadBackMessages ReadBackStorage;

}  // namespace tidemark
