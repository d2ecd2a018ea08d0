#pragma once

#include "sink/kind.h"

namespace tidemark {

// postgres://...?mode=log
OpenSink OpenLogSink;
// postgres://...?mode=mirror
OpenSink OpenMirrorSink;
ReadBackTables ReadBackMirror;

// For both SQL sinks. Keeps libpq from filling in the URI with the server's own settings and
// passwords.
ConfineSink ConfineSql;
GuardCredentials GuardSqlCredentials;

}  // namespace tidemark
