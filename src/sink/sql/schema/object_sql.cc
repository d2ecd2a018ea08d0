#include "sink/sql/schema/object_sql.h"

#include <fmt/core.h>

#include <array>
#include <utility>

#include "sink/sql/schema/object.h"

namespace tidemark::mirror {
namespace {

// `needed` follows pg_depend from the feed's tables, their views and the whole schemas, to what
// they use and to their parts.
constexpr const char* kCommon = R"(
  WITH RECURSIVE space AS (
    SELECT oid, quote_ident(nspname) AS name FROM pg_namespace
    WHERE nspname !~ '^pg_' AND nspname NOT IN ('information_schema', 'tidemark_guard')),
  member AS (SELECT classid, objid FROM pg_depend WHERE deptype = 'e'),
  tree(root, oid, depth, parent) AS (
      SELECT c.oid, c.oid, 0, 0::oid FROM unnest($1::name[], $2::name[]) given(space, name)
      JOIN pg_namespace n ON nspname = given.space
      JOIN pg_class c ON relnamespace = n.oid AND relname = given.name AND relkind IN ('r', 'p')
    UNION SELECT oid, oid, 0, 0 FROM pg_class WHERE oid = ANY ($7::oid[]) AND NOT relispartition
    UNION ALL
      SELECT root, inhrelid, depth + 1, inhparent FROM tree JOIN pg_inherits ON inhparent = tree.oid
      JOIN pg_class c ON c.oid = inhrelid AND relispartition),
  class AS (
    SELECT c.*, c.oid::regclass::text AS name, space.name AS schema
    FROM pg_class c JOIN space ON space.oid = relnamespace
    WHERE NOT EXISTS (SELECT FROM member WHERE classid = 'pg_class'::regclass AND objid = c.oid)),
  rel AS (
    SELECT c.*, c.oid::regclass::text AS name, relnamespace::regnamespace::text AS schema,
      coalesce(root::regclass::text, '') AS root, depth, parent
    FROM (TABLE tree UNION ALL
          SELECT NULL, oid, 0, 0 FROM class WHERE relkind IN ('v', 'm') AND $4) listed
    JOIN pg_class c USING (oid)),
  col AS (
    SELECT rel.oid, rel.name AS rel, root, depth, parent, relkind, attnum, attname, atttypid, attnotnull,
      attgenerated, attidentity, attstorage, attcompression, attstattarget, attacl,
      quote_ident(attname) AS name, format_type(atttypid, atttypmod) AS type, typstorage,
      CASE WHEN attcollation <> typcollation THEN ' COLLATE ' || attcollation::regcollation ELSE '' END AS sorting,
      (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = rel.oid AND adnum = attnum) AS expression,
      format('ALTER TABLE %s%s ALTER %I ', CASE WHEN relkind IN ('r', 'p') THEN 'ONLY ' END, rel.name, attname) AS alter
    FROM rel JOIN pg_attribute ON attrelid = rel.oid AND attnum > 0 AND NOT attisdropped
    JOIN pg_type t ON t.oid = atttypid),
  type AS (
    SELECT t.*, format_type(t.oid, NULL) AS name, space.name AS schema
    FROM pg_type t JOIN space ON space.oid = typnamespace
    WHERE (typtype IN ('e', 'd', 'r') OR (SELECT relkind = 'c' FROM pg_class WHERE oid = typrelid))
      AND NOT EXISTS (SELECT FROM member WHERE classid = 'pg_type'::regclass AND objid = t.oid)),
  field AS (
    SELECT type.oid, type.name AS rel, attnum, quote_ident(attname) AS name,
      format_type(atttypid, atttypmod) || CASE WHEN attcollation <> t.typcollation
        THEN ' COLLATE ' || attcollation::regcollation ELSE '' END AS type
    FROM type JOIN pg_attribute ON attrelid = typrelid AND attnum > 0 AND NOT attisdropped
    JOIN pg_type t ON t.oid = atttypid),
  routine AS (
    SELECT p.*, p.oid::regprocedure::text AS name, space.name AS schema
    FROM pg_proc p JOIN space ON space.oid = pronamespace
    WHERE p.oid >= 16384 AND prokind <> 'a' AND NOT EXISTS (
      SELECT FROM pg_depend WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND deptype IN ('e', 'i'))),
  sequence AS (
    SELECT class.oid, name, schema, relname, relowner, relacl, seqtypid, deptype, refobjid, refobjsubid,
      format('INCREMENT %s MINVALUE %s MAXVALUE %s START %s CACHE %s %sCYCLE', seqincrement, seqmin,
             seqmax, seqstart, seqcache, CASE WHEN NOT seqcycle THEN 'NO ' END) AS options
    FROM class JOIN pg_sequence ON seqrelid = class.oid
    LEFT JOIN pg_depend ON classid = 'pg_class'::regclass AND objid = class.oid
      AND refclassid = 'pg_class'::regclass AND deptype IN ('a', 'i')),
  view_base AS (
    SELECT DISTINCT ev_class AS view, refobjid AS base FROM pg_rewrite r
    JOIN pg_depend ON classid = 'pg_rewrite'::regclass AND objid = r.oid AND refclassid = 'pg_class'::regclass
    WHERE rulename = '_RETURN' AND r.oid >= 16384 AND $4 AND $6),
  reached(oid, is_outside) AS (
      SELECT oid, oid NOT IN (SELECT oid FROM tree) FROM class WHERE relkind IN ('r', 'p', 'f') AND $6
    UNION SELECT view, is_outside FROM reached JOIN view_base ON base = oid),
  outside AS (SELECT DISTINCT oid FROM reached WHERE is_outside),
  needed(classid, objid) AS (
      SELECT * FROM (
        SELECT 'pg_class'::regclass::oid, oid FROM reached
        UNION ALL SELECT next.* FROM space, LATERAL (
          SELECT 'pg_namespace'::regclass::oid, space.oid UNION ALL SELECT classid, objid FROM pg_depend
          WHERE refclassid = 'pg_namespace'::regclass AND refobjid = space.oid) next
        WHERE space.name = ANY ($3::text[])
        UNION ALL SELECT 'pg_extension'::regclass::oid, oid FROM pg_extension
        WHERE oid >= 16384 AND $5 AND $6) seed(classid, objid)
      WHERE classid <> 'pg_class'::regclass OR objid NOT IN (TABLE outside)
    UNION
      SELECT next.* FROM needed n, LATERAL (
        SELECT refclassid, refobjid FROM pg_depend WHERE classid = n.classid AND objid = n.objid
        UNION ALL SELECT classid, objid FROM pg_depend
        WHERE refclassid = n.classid AND refobjid = n.objid AND deptype IN ('a', 'i')) next(classid, objid)
      WHERE next.objid >= 16384 AND (next.classid <> 'pg_class'::regclass OR next.objid NOT IN (TABLE outside))),
  owned(catalog, oid, word, name, root, owner, acl, acl_word) AS (
    SELECT 'pg_class', oid, 'TABLE', name, root, relowner, relacl, 'TABLE' FROM rel
    UNION ALL SELECT 'pg_class', oid, 'SEQUENCE', name, '', relowner, relacl, 'SEQUENCE' FROM sequence
    UNION ALL SELECT 'pg_type', oid, 'TYPE', name, '', typowner, typacl, 'TYPE' FROM type
    UNION ALL SELECT 'pg_proc', oid, 'ROUTINE', name, '', proowner,
      CASE WHEN prosecdef THEN coalesce(proacl, acldefault('f', proowner)) ELSE proacl END, 'ROUTINE' FROM routine
    UNION ALL SELECT 'pg_namespace', oid, 'SCHEMA', name, '', nspowner, nspacl, 'SCHEMA'
    FROM space JOIN pg_namespace USING (oid)))";

// Each of these selects the catalog and the OID of what decides whether the object is needed, and
// then the object's members.
constexpr const char* kSchemas = R"(
  SELECT 'pg_namespace', oid, json_build_object('id', oid, 'key', 'schema ' || name, 'name', name,
    'create', 'CREATE SCHEMA ' || name, 'drop', 'DROP SCHEMA ' || name)
  FROM space WHERE oid >= 16384)";

constexpr const char* kExtensions = R"(
  SELECT 'pg_extension', oid, json_build_object('id', oid, 'key', format('extension %I', extname),
    'definition', extnamespace::regnamespace,
    'create', format('CREATE EXTENSION %I SCHEMA %s', extname, extnamespace::regnamespace),
    'alter', format('ALTER EXTENSION %I SET SCHEMA %s', extname, extnamespace::regnamespace),
    'drop', format('DROP EXTENSION %I', extname))
  FROM pg_extension WHERE oid >= 16384)";

// The columns of pg_collation differ from version to version.
constexpr const char* kCollations = R"(
  SELECT 'pg_collation', c.oid, json_build_object('id', c.oid, 'key', 'collation ' || own.name,
    'definition', options, 'create', format('CREATE COLLATION %s (%s)', own.name, options),
    'drop', 'DROP COLLATION ' || own.name)
  FROM pg_collation c JOIN space ON space.oid = collnamespace, to_jsonb(c) facts,
    LATERAL (SELECT c.oid::regcollation::text AS name, concat_ws(', ',
      'provider = ' || CASE collprovider WHEN 'i' THEN 'icu' WHEN 'b' THEN 'builtin' ELSE 'libc' END,
      'deterministic = ' || collisdeterministic,
      'locale = ' || quote_literal(coalesce(facts ->> 'colllocale', facts ->> 'colliculocale', collcollate)),
      'rules = ' || quote_literal(facts ->> 'collicurules')) AS options) own
  WHERE NOT EXISTS (SELECT FROM member WHERE classid = 'pg_collation'::regclass AND objid = c.oid))";

constexpr const char* kTypes = R"(
  SELECT 'pg_type', oid, json_build_object('id', oid, 'key', 'type ' || name, 'relation', name,
    'name', quote_ident(typname), 'schema', schema, 'definition', typtype,
    'create', CASE typtype WHEN 'd' THEN 'CREATE DOMAIN ' ELSE 'CREATE TYPE ' END || name || ' AS ' || CASE typtype
      WHEN 'd' THEN format_type(typbasetype, typtypmod) || coalesce((SELECT ' COLLATE ' ||
        type.typcollation::regcollation FROM pg_type base WHERE base.oid = type.typbasetype
          AND base.typcollation <> type.typcollation), '')
      WHEN 'e' THEN format('ENUM (%s)', (SELECT string_agg(quote_literal(enumlabel), ', ' ORDER BY enumsortorder)
                                         FROM pg_enum WHERE enumtypid = type.oid))
      WHEN 'r' THEN (SELECT format('RANGE (%s)', concat_ws(', ', 'subtype = ' || format_type(rngsubtype, NULL),
          'multirange_type_name = ' || format_type(rngmultitypid, NULL),
          'collation = ' || nullif(rngcollation, 0)::regcollation,
          'subtype_diff = ' || nullif(rngsubdiff::oid, 0)::regproc)) FROM pg_range WHERE rngtypid = type.oid)
      ELSE format('(%s)', (SELECT string_agg(field.name || ' ' || field.type, ', ' ORDER BY attnum)
                           FROM field WHERE field.oid = type.oid)) END,
    'drop', 'DROP TYPE ' || name, 'rename', format('ALTER TYPE %s RENAME TO ', name),
    'move', format('ALTER TYPE %s SET SCHEMA ', name))
  FROM type)";

// A label's `column` is its bare text, and its depth is its place in the order.
constexpr const char* kLabels = R"(
  SELECT 'pg_type', type.oid, json_build_object('id', e.oid, 'parent', type.oid, 'relation', name,
    'key', format('label %L of %s', enumlabel, name), 'name', quote_literal(enumlabel), 'column', enumlabel,
    'create', format('ALTER TYPE %s ADD VALUE IF NOT EXISTS %L', name, enumlabel),
    'depth', rank() OVER (PARTITION BY type.oid ORDER BY enumsortorder),
    'rename', format('ALTER TYPE %s RENAME VALUE %L TO ', name, enumlabel))
  FROM type JOIN pg_enum e ON enumtypid = type.oid)";

constexpr const char* kFields = R"(
  SELECT 'pg_type', oid, json_build_object('id', oid || '.' || attnum, 'parent', oid, 'relation', rel,
    'key', format('field %s of %s', name, rel), 'name', name, 'number', attnum, 'definition', type,
    'create', format('ALTER TYPE %s ADD ATTRIBUTE %s %s', rel, name, type),
    'alter', format('ALTER TYPE %s ALTER ATTRIBUTE %s TYPE %s', rel, name, type),
    'drop', format('ALTER TYPE %s DROP ATTRIBUTE %s', rel, name),
    'rename', format('ALTER TYPE %s RENAME ATTRIBUTE %s TO ', rel, name))
  FROM field)";

// A function that runs as its owner is no one's to call until it has that owner.
constexpr const char* kFunctions = R"(
  SELECT 'pg_proc', oid, json_build_object('id', oid, 'key', 'function ' || name,
    'name', quote_ident(proname), 'schema', schema, 'definition', md5(text), 'alter', statement,
    'create', statement || CASE WHEN prosecdef THEN format('; REVOKE ALL ON ROUTINE %s FROM PUBLIC', name) ELSE '' END,
    'drop', 'DROP ROUTINE ' || name, 'rename', format('ALTER ROUTINE %s RENAME TO ', name),
    'move', format('ALTER ROUTINE %s SET SCHEMA ', name))
  FROM routine, pg_get_functiondef(oid) text,
    concat('SET LOCAL check_function_bodies = off; ', text) statement)";

// An identity makes its sequence, so that is known by its column.
constexpr const char* kSequences = R"(
  SELECT 'pg_class', oid, json_build_object('id', oid, 'relation', name,
    'key', coalesce((SELECT format('sequence of %I of %s', attname, attrelid::regclass) FROM pg_attribute
      WHERE attrelid = refobjid AND attnum = refobjsubid AND deptype = 'i'), 'sequence ' || name),
    'name', quote_ident(relname), 'schema', schema, 'definition', whole,
    'create', CASE WHEN deptype IS DISTINCT FROM 'i' THEN format('CREATE SEQUENCE %s %s', name, whole) END,
    'alter', format('ALTER SEQUENCE %s %s', name, whole),
    'drop', CASE WHEN deptype IS DISTINCT FROM 'i' THEN 'DROP SEQUENCE ' || name END,
    'rename', format('ALTER SEQUENCE %s RENAME TO ', name),
    'move', CASE WHEN deptype IS NULL THEN format('ALTER SEQUENCE %s SET SCHEMA ', name) END)
  FROM sequence, format('AS %s %s', format_type(seqtypid, NULL), options) whole)";

constexpr const char* kTables = R"(
  SELECT 'pg_class', oid, json_build_object('id', oid, 'key', 'table ' || name, 'root', root,
    'definition', CASE relkind WHEN 'p' THEN ' PARTITION BY ' || pg_get_partkeydef(oid) ELSE '' END)
  FROM rel WHERE root = name)";

constexpr const char* kColumns = R"(
  SELECT 'pg_class', oid, json_build_object('id', oid || '.' || attnum, 'root', root,
    'key', format('column %s of %s', name, rel), 'column', name, 'number', attnum, 'type_oid', atttypid::int8,
    'name', type, 'definition', type || sorting,
    'alter', format('ALTER TABLE %s ALTER %s TYPE %s%s', rel, name, type, sorting))
  FROM col WHERE root = rel)";

constexpr const char* kGeneratedColumns = R"(
  SELECT 'pg_class', oid, json_build_object('id', oid || '.' || attnum, 'root', root, 'relation', rel,
    'key', format('generated column %s of %s', name, rel), 'column', name, 'name', name, 'number', attnum,
    'definition', whole, 'create', format('ALTER TABLE %s ADD %s %s', rel, name, whole),
    'alter', format('ALTER TABLE %s ALTER %s TYPE %s%s, ALTER %2$s SET EXPRESSION AS (%5$s)', rel, name, type,
                    sorting, expression),
    'drop', format('ALTER TABLE %s DROP %s', rel, name),
    'rename', format('ALTER TABLE %s RENAME %s TO ', rel, name))
  FROM col, format('%s%s GENERATED ALWAYS AS (%s) %s', type, sorting, expression,
                   CASE attgenerated WHEN 's' THEN 'STORED' ELSE 'VIRTUAL' END) whole
  WHERE root = rel AND attgenerated <> '')";

constexpr const char* kPartitions = R"(
  SELECT 'pg_class', oid, json_build_object('id', oid, 'key', 'partition ' || name, 'root', root,
    'relation', name, 'name', quote_ident(relname), 'schema', schema, 'depth', depth,
    'parent', parent::regclass, 'is_default', bound = 'DEFAULT', 'definition', whole,
    'condition', pg_get_partition_constraintdef(oid),
    'create', format('CREATE TABLE %s %s', name, whole), 'drop', 'DROP TABLE ' || name,
    'rename', format('ALTER TABLE %s RENAME TO ', name), 'move', format('ALTER TABLE %s SET SCHEMA ', name))
  FROM rel, pg_get_expr(relpartbound, oid) bound,
    format('PARTITION OF %s %s%s', parent::regclass, bound,
           CASE relkind WHEN 'p' THEN ' PARTITION BY ' || pg_get_partkeydef(oid) END) whole
  WHERE depth > 0)";

constexpr const char* kDefaults = R"(
  SELECT 'pg_class', oid, json_build_object('id', oid || '.' || attnum, 'root', root, 'relation', rel,
    'key', format('default of %s of %s', name, rel), 'column', name, 'definition', expression,
    'create', alter || 'SET DEFAULT ' || expression, 'alter', alter || 'SET DEFAULT ' || expression,
    'drop', alter || 'DROP DEFAULT')
  FROM col WHERE expression IS NOT NULL AND attgenerated = ''
  UNION ALL
  SELECT 'pg_type', oid, json_build_object('id', 't' || oid, 'key', 'default of ' || name, 'parent', oid,
    'relation', name, 'definition', expression, 'create', statement, 'alter', statement,
    'drop', format('ALTER DOMAIN %s DROP DEFAULT', name))
  FROM type, pg_get_expr(typdefaultbin, 0) expression,
    format('ALTER DOMAIN %s SET DEFAULT %s', name, expression) statement
  WHERE expression IS NOT NULL)";

// Since PostgreSQL 18, a NOT NULL has a name.
constexpr const char* kNotNulls = R"(
  SELECT 'pg_class', col.oid, json_build_object('id', col.oid || '.' || attnum, 'root', root, 'relation', rel,
    'key', format('NOT NULL of %s of %s', name, rel), 'column', name, 'depth', depth,
    'name', quote_ident(conname), 'create', format('ALTER TABLE %s ALTER %s SET NOT NULL', rel, name),
    'drop', format('ALTER TABLE %s ALTER %s DROP NOT NULL', rel, name),
    'rename', format('ALTER TABLE %s RENAME CONSTRAINT ', rel) || quote_ident(conname) || ' TO ')
  FROM col LEFT JOIN pg_constraint ON conrelid = col.oid AND contype = 'n' AND conkey[1] = attnum
  WHERE attnotnull AND NOT EXISTS (SELECT FROM pg_attribute above
    WHERE above.attrelid = parent AND above.attname = col.attname AND above.attnotnull)
  UNION ALL
  SELECT 'pg_type', oid, json_build_object('id', 't' || oid, 'key', 'NOT NULL of ' || name, 'parent', oid,
    'relation', name, 'create', format('ALTER DOMAIN %s SET NOT NULL', name),
    'drop', format('ALTER DOMAIN %s DROP NOT NULL', name))
  FROM type WHERE typnotnull)";

constexpr const char* kIdentities = R"(
  SELECT 'pg_class', col.oid, json_build_object('id', sequence.oid, 'root', root, 'relation', rel,
    'key', format('identity of %s of %s', col.name, rel), 'column', col.name,
    'create', format('ALTER TABLE %s ALTER %s ADD GENERATED BY DEFAULT AS IDENTITY (SEQUENCE NAME %s %s)',
                     rel, col.name, sequence.name, options),
    'drop', format('ALTER TABLE %s ALTER %s DROP IDENTITY', rel, col.name))
  FROM col JOIN sequence ON refobjid = col.oid AND refobjsubid = attnum AND deptype = 'i')";

constexpr const char* kAlwaysIdentities = R"(
  SELECT 'pg_class', oid, json_build_object('id', oid || '.' || attnum, 'root', root, 'relation', rel,
    'key', format('GENERATED ALWAYS of %s of %s', name, rel), 'column', name, 'hinders', true,
    'create', format('ALTER TABLE %s ALTER %s SET GENERATED ALWAYS', rel, name),
    'drop', format('ALTER TABLE %s ALTER %s SET GENERATED BY DEFAULT', rel, name))
  FROM col WHERE attidentity = 'a' AND root = rel)";

// For checks and foreign keys. A partition's copies of its table's are no objects.
constexpr const char* kConstraints = R"(
  SELECT catalog, CASE contype WHEN 'f' THEN confrelid ELSE holder.oid END, json_build_object('id', c.oid,
    'place', holder.oid || '.' || conname, 'root', root, 'relation', name, 'depth', depth,
    'parent', CASE word WHEN 'DOMAIN' THEN holder.oid END,
    'key', format('constraint %I of %s', conname, name), 'name', quote_ident(conname),
    'definition', text, 'create', adding,
    'build', CASE WHEN convalidated AND (contype = 'c' OR relkind = 'r')
      THEN ARRAY[adding || ' NOT VALID', format('%s VALIDATE CONSTRAINT %I', altering, conname)] END,
    'drop', format('%s DROP CONSTRAINT %I', altering, conname),
    'rename', format('%s RENAME CONSTRAINT %I TO ', altering, conname))
  FROM (SELECT 'pg_class', 'TABLE', oid, name, root, depth, relkind, oid, 0 FROM rel UNION ALL
        SELECT 'pg_type', 'DOMAIN', oid, name, '', 0, 'd', 0, oid FROM type)
    holder(catalog, word, oid, name, root, depth, relkind, relid, typid)
  JOIN pg_constraint c ON conrelid = relid AND contypid = typid, pg_get_constraintdef(c.oid) text,
    format('ALTER %s %s', word, name) altering,
    format('%s ADD CONSTRAINT %I %s', altering, conname, text) adding
  WHERE conparentid = 0 AND (depth = 0 OR coninhcount = 0) AND contype = )";

// A partition's index comes before its table's, which then only has to attach it.
constexpr const char* kIndexes = R"(
  SELECT 'pg_class', CASE WHEN indisvalid THEN rel.oid END, json_build_object('id', c.oid,
    'place', rel.oid || '.' || c.relname, 'root', root, 'relation', rel.name, 'depth', -depth,
    'key', CASE WHEN contype = 'p' THEN 'primary key of ' || rel.name
      WHEN c.relispartition THEN format('index of %s under %s', rel.name, pg_partition_root(c.oid))
      ELSE 'index ' || c.oid::regclass END,
    'name', quote_ident(c.relname), 'schema', schema,
    'is_unique', indisunique, 'hinders', indisunique AND NOT indimmediate,
    'parent', CASE WHEN c.relispartition THEN pg_partition_root(c.oid)::oid END,
    'definition', concat(CASE WHEN NOT indisvalid THEN 'invalid ' END, coalesce(as_constraint, start || body)),
    'create', coalesce(adding || as_constraint, format('%s %I ON %s %s', start, c.relname, rel.name, body)),
    'build', CASE WHEN c.relkind = 'i' AND contype IS NULL THEN ARRAY[beside]
      WHEN c.relkind = 'i' AND contype = 'u' AND NOT indisexclusion AND indimmediate
      THEN ARRAY[beside, format('%sUNIQUE USING INDEX %I', adding, c.relname)] END,
    'drop', CASE WHEN c.relispartition THEN NULL WHEN contype IS NULL THEN 'DROP INDEX ' || c.oid::regclass
      ELSE format('ALTER TABLE %s DROP CONSTRAINT %I', rel.name, conname) END,
    'rename', format('ALTER INDEX %s RENAME TO ', c.oid::regclass))
  FROM rel JOIN pg_index ON indrelid = rel.oid JOIN pg_class c ON c.oid = indexrelid
  LEFT JOIN pg_constraint k ON conindid = c.oid AND conrelid = rel.oid AND contype IN ('p', 'u', 'x'),
    format('CREATE %sINDEX', CASE WHEN indisunique THEN 'UNIQUE ' END) start,
    substr(pg_get_indexdef(c.oid), 1 + length(format('%s %I ON %s%s ', start, c.relname,
      CASE c.relkind WHEN 'I' THEN 'ONLY ' END, rel.name))) body,
    format('%s CONCURRENTLY %I ON %s %s', start, c.relname, rel.name, body) beside,
    format('ALTER TABLE %s ADD CONSTRAINT %I ', rel.name, c.relname) adding,
    pg_get_constraintdef(k.oid) as_constraint)";

constexpr const char* kViews = R"(
  SELECT 'pg_class', oid, json_build_object('id', oid, 'key', 'view ' || name, 'relation', name,
    'name', quote_ident(relname), 'schema', schema, 'definition', md5(word || body),
    'create', format('CREATE %s %s %s%s', word, name, body, CASE relkind WHEN 'm' THEN ' WITH NO DATA' END),
    'alter', CASE relkind WHEN 'v' THEN format('CREATE OR REPLACE VIEW %s %s', name, body) END,
    'condition', CASE WHEN relkind = 'm' AND relispopulated THEN 'true' END,
    'drop', format('DROP %s %s', word, name), 'rename', format('ALTER TABLE %s RENAME TO ', name),
    'move', format('ALTER TABLE %s SET SCHEMA ', name))
  FROM rel, LATERAL (SELECT CASE relkind WHEN 'v' THEN 'VIEW' ELSE 'MATERIALIZED VIEW' END AS word,
    concat('WITH (' || array_to_string(reloptions, ', ') || ') ', 'AS ', rtrim(pg_get_viewdef(oid), ';')) AS body) own
  WHERE relkind IN ('v', 'm'))";

// ON CONFLICT does not work on a table that has rules.
constexpr const char* kAttachments = R"(
  SELECT 'pg_class', rel.oid, json_build_object('id', word || own.oid, 'place', concat(word, rel.oid, '.', own.name),
    'root', root, 'relation', rel.name, 'key', format('%s %I of %s', lower(word), own.name, rel.name),
    'definition', md5(text), 'create', text, 'hinders', hinders AND root <> '',
    'drop', coalesce(dropping, format('DROP %s %I ON %s', word, own.name, rel.name)))
  FROM rel, LATERAL (
    SELECT 'TRIGGER', oid, tgname, tgenabled IN ('A', 'R'), concat(pg_get_triggerdef(oid),
      format('; ALTER TABLE %s ', rel.name) || CASE tgenabled WHEN 'D' THEN 'DISABLE' WHEN 'A' THEN 'ENABLE ALWAYS'
        WHEN 'R' THEN 'ENABLE REPLICA' END || format(' TRIGGER %I', tgname)), NULL
    FROM pg_trigger WHERE tgrelid = rel.oid AND NOT tgisinternal AND tgparentid = 0
    UNION ALL
    SELECT 'RULE', oid, rulename, true, pg_get_ruledef(oid), NULL
    FROM pg_rewrite WHERE ev_class = rel.oid AND rulename <> '_RETURN'
    UNION ALL
    SELECT 'POLICY', oid, polname, false, concat(
      format('CREATE POLICY %I ON %s AS %s FOR %s TO ', polname, rel.name,
        CASE WHEN polpermissive THEN 'PERMISSIVE' ELSE 'RESTRICTIVE' END,
        CASE polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE' WHEN 'd' THEN 'DELETE' ELSE 'ALL' END),
      (SELECT string_agg(CASE role WHEN 0 THEN 'PUBLIC' ELSE role::regrole::text END, ', ') FROM unnest(polroles) role),
      ' USING (' || pg_get_expr(polqual, polrelid) || ')', ' WITH CHECK (' || pg_get_expr(polwithcheck, polrelid) || ')'), NULL
    FROM pg_policy WHERE polrelid = rel.oid
    UNION ALL
    SELECT 'STATISTICS', oid, stxname, false, pg_get_statisticsobjdef(oid),
      format('DROP STATISTICS %s.%I', stxnamespace::regnamespace, stxname)
    FROM pg_statistic_ext WHERE stxrelid = rel.oid) own(word, oid, name, hinders, text, dropping))";

constexpr const char* kSettings = R"(
  SELECT 'pg_class', oid, json_build_object('id', oid || what, 'root', root, 'key', what || ' of ' || name,
    'definition', setting, 'create', setting, 'alter', setting, 'drop', undoing, 'hinders', what ~ '^inheritance')
  FROM (
    SELECT oid, name, root, what, format('ALTER TABLE %s %s', name, setting),
      format('ALTER TABLE %s ', name) || undoing
    FROM rel, LATERAL (
      SELECT 'option ' || option_name, format('SET (%s = %L)', option_name, option_value),
        format('RESET (%s)', option_name)
      FROM pg_options_to_table(reloptions) WHERE root <> ''
      UNION ALL SELECT 'replica identity', 'REPLICA IDENTITY ' || CASE relreplident WHEN 'f' THEN 'FULL'
          WHEN 'n' THEN 'NOTHING' ELSE (SELECT format('USING INDEX %I', c.relname) FROM pg_index
            JOIN pg_class c ON c.oid = indexrelid WHERE indrelid = rel.oid AND indisreplident) END,
        'REPLICA IDENTITY DEFAULT' WHERE relreplident <> 'd' AND root <> ''
      UNION ALL SELECT 'clustering', format('CLUSTER ON %I', c.relname), 'SET WITHOUT CLUSTER'
      FROM pg_index JOIN pg_class c ON c.oid = indexrelid WHERE indrelid = rel.oid AND indisclustered
      UNION ALL SELECT 'validation of ' || quote_ident(conname), format('VALIDATE CONSTRAINT %I', conname), NULL
      FROM pg_constraint c WHERE conrelid = rel.oid AND contype = 'c' AND convalidated AND EXISTS (
        SELECT FROM pg_constraint WHERE conrelid = parent AND conname = c.conname AND NOT convalidated)
      UNION ALL SELECT 'inheritance from ' || inhparent::regclass, 'INHERIT ' || inhparent::regclass,
        'NO INHERIT ' || inhparent::regclass
      FROM pg_inherits WHERE inhrelid = rel.oid AND NOT relispartition) own(what, setting, undoing)
    WHERE setting IS NOT NULL
    UNION ALL
    SELECT oid, rel, root, what || ' of ' || name, alter || 'SET ' || setting, alter || 'SET ' || undoing
    FROM col, LATERAL (
      SELECT 'storage', 'STORAGE ' || (words ->> attstorage::text), 'STORAGE ' || (words ->> typstorage::text)
      FROM CAST('{"p": "PLAIN", "e": "EXTERNAL", "m": "MAIN", "x": "EXTENDED"}' AS jsonb) words
      WHERE attstorage <> typstorage
      UNION ALL SELECT 'compression', CASE attcompression WHEN 'l' THEN 'COMPRESSION lz4' ELSE 'COMPRESSION pglz' END,
        'COMPRESSION default' WHERE attcompression <> ''
      UNION ALL SELECT 'statistics', 'STATISTICS ' || attstattarget, 'STATISTICS -1' WHERE attstattarget >= 0)
      own(what, setting, undoing)
    WHERE root <> ''
    UNION ALL
    SELECT sequence.oid, sequence.name, root, 'owning column',
      format('ALTER SEQUENCE %s OWNED BY %s.%s', sequence.name, rel, col.name),
      format('ALTER SEQUENCE %s OWNED BY NONE', sequence.name)
    FROM sequence JOIN col ON col.oid = refobjid AND attnum = refobjsubid AND deptype = 'a')
    setting(oid, name, root, what, setting, undoing)
  WHERE $5)";

constexpr const char* kComments = R"(
  SELECT classoid::regclass::text, objoid, json_build_object('id', concat_ws('.', classoid, objoid, objsubid),
    'key', 'comment on ' || subject, 'definition', description, 'create', statement, 'alter', statement,
    'drop', format('COMMENT ON %s IS NULL', subject))
  FROM (SELECT * FROM pg_description WHERE objoid >= 16384 AND $4 AND $5 AND NOT EXISTS (
          SELECT FROM member WHERE classid = classoid AND objid = objoid) OFFSET 0) description,
    pg_identify_object(classoid, objoid, objsubid),
    LATERAL (SELECT CASE WHEN objsubid > 0 THEN 'column ' || identity
      WHEN type = 'table constraint' THEN 'constraint ' || identity
      ELSE type || ' ' || identity END AS subject) own,
    format('COMMENT ON %s IS %L', subject, description) statement
  WHERE objsubid > 0 OR type IN ('schema', 'type', 'function', 'procedure', 'sequence', 'table', 'index', 'view',
    'materialized view', 'table constraint', 'trigger', 'rule', 'policy', 'collation'))";

// The first superuser's name is not carried over, since each cluster has its own.
constexpr const char* kAccessRights = R"(
  SELECT catalog, oid, json_build_object('id', concat(catalog, oid, what), 'root', root,
    'key', what || ' of ' || name, 'definition', statement, 'create', statement, 'alter', statement)
  FROM (
    SELECT 'pg_class', oid, name, root, 'row security', concat_ws(', ',
      format('ALTER TABLE %s %s ROW LEVEL SECURITY', name, CASE WHEN relrowsecurity THEN 'ENABLE' ELSE 'DISABLE' END),
      CASE WHEN relforcerowsecurity THEN 'FORCE ROW LEVEL SECURITY' END)
    FROM rel WHERE relrowsecurity OR relforcerowsecurity
    UNION ALL
    SELECT catalog, oid, name, root, 'owner', format('ALTER %s %s OWNER TO %s', word, name, owner::regrole)
    FROM owned WHERE owner <> 10 AND oid NOT IN (SELECT oid FROM sequence WHERE deptype IS NOT NULL)
    UNION ALL
    SELECT catalog, oid, name, root, 'grants', concat(format('REVOKE ALL ON %s %s FROM PUBLIC', acl_word, name),
      (SELECT string_agg(DISTINCT format('; GRANT %s ON %s %s TO %s%s', privilege_type, acl_word, name,
         CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
         CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END), '') FROM aclexplode(acl) WHERE grantee <> owner))
    FROM owned WHERE cardinality(acl) > 0
    UNION ALL
    SELECT 'pg_class', oid, rel, root, 'grants on ' || name,
      (SELECT string_agg(DISTINCT format('GRANT %s (%s) ON %s TO %s%s', privilege_type, name, rel,
         CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
         CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END), '; ') FROM aclexplode(attacl))
    FROM col WHERE cardinality(attacl) > 0) access(catalog, oid, name, root, what, statement)
  WHERE $4 AND $5)";

}  // namespace

std::string ObjectsQuery() {
  using enum Kind;
  const auto parts = std::to_array<std::pair<Kind, std::string>>({
      {kSchema, kSchemas},
      {kExtension, kExtensions},
      {kCollation, kCollations},
      {kType, kTypes},
      {kLabel, kLabels},
      {kField, kFields},
      {kFunction, kFunctions},
      {kSequence, kSequences},
      {kTable, kTables},
      {kColumn, kColumns},
      {kGenerated, kGeneratedColumns},
      {kPartition, kPartitions},
      {kDefault, kDefaults},
      {kNotNull, kNotNulls},
      {kIdentity, kIdentities},
      {kAlways, kAlwaysIdentities},
      {kCheck, std::string(kConstraints) + "'c'"},
      {kIndex, kIndexes},
      {kForeignKey, std::string(kConstraints) + "'f'"},
      {kView, kViews},
      {kAttached, kAttachments},
      {kSetting, kSettings},
      {kComment, kComments},
      {kAccess, kAccessRights},
  });
  std::string all;
  for (const auto& [kind, sql] : parts) {
    all += fmt::format("{}SELECT {}, * FROM ({}) part(catalog, oid, members)",
                       all.empty() ? "" : " UNION ALL ", static_cast<int>(kind), sql);
  }
  return fmt::format(R"({}
      SELECT kind, needed.objid IS NOT NULL, members
      FROM ({}) object(kind, catalog, oid, members)
      LEFT JOIN needed ON classid = catalog::regclass AND objid = object.oid
      ORDER BY kind, (members ->> 'depth')::int, object.oid, (members ->> 'number')::int8)",
                     kCommon, all);
}

}  // namespace tidemark::mirror
