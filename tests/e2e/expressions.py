"""Seeded random SQL expressions, over a table that has a column of each type."""

from oracle import quote

# By the column's name: its type, and its values.
COLUMNS = {
    "b": ("bool", ["t", "f"]),
    "h": ("int2", ["0", "2", "-7", "32767"]),
    "i": ("int4", ["0", "1", "2", "-1", "3", "-5", "40", "2147483647"]),
    "l": ("int8", ["0", "-3", "5000000000", "-9223372036854775808"]),
    "n": ("numeric", ["0", "2.5", "-0.125", "100.00", "12345678901234567890.1", "NaN"]),
    "r": ("float4", ["0", "1.5", "-0.1"]),
    "f": ("float8", ["0", "2.5", "-0.1", "1e300", "Infinity", "NaN"]),
    "s": ("text", ["", "a", "abcab", " é😀b ", "%b_", "a%", "12"]),
    "v": ("varchar(5)", ["a", "ab ", "Ab"]),
    "y": ("bytea", ["", "\\x00ff", "ab"]),
    "d": ("date", ["2024-02-29", "1999-12-31", "2026-01-31"]),
    "c": ("time", ["00:00", "23:59:59.5", "12:30"]),
    "t": ("timestamp", ["2024-01-31 10:20:30.5", "1969-12-31 23:59:59", "2026-05-24"]),
    "z": ("timestamptz", ["2026-03-31 23:30-02", "2000-01-01"]),
    "p": ("interval", ["0", "1 mon", "30 days", "-1 day 02:00:00.5", "1 year 25:00"]),
    "j": ("jsonb", ["1.0", '"a"', "null", '[1, "a", [2]]', '{"a": {"a": 1}, "12": null}', "{}"]),
    "a": ("int4[]", ["{}", "{1,2}", "{2,NULL,1}", "{3}"]),
}

# By the column whose type they have. A column's name in brackets is an expression of its type.
FORMS = {
    "b": "<b> AND <b>; <b> OR <b>; NOT <b>; <b> IS NOT TRUE; <b> IS UNKNOWN; <b> IS FALSE;"
    "<x> = <x>; <x> < <x>; <x> >= <x>; <x> <> <x>; <x> IS NULL; <x> IS DISTINCT FROM <x>;"
    "<x> BETWEEN <x> AND <x>; <i> NOT BETWEEN <n> AND <l>; <i> IN (<i>, <l>, 1); <i> <= <n>;"
    "<s> NOT IN ('a', <s>); <r> = <n>; <f> > <l>; <d> < <z>; <t> = <d>; <s> = <v>; <c> < <p>;"
    "<s> LIKE <s>; <v> NOT ILIKE <s>; <s> LIKE <s> ESCAPE 'b'; starts_with(<s>, <s>);"
    "<i> = ANY (<a>); <l> < ALL (<a>); <a> @> <a>; <a> <@ <a>; <j> @> <j>; <j> ? <s>;"
    "(i, s) < (h % 3, v); (b, i) <> (b, h); (i, b) IN ((1, true), (h, b))",
    "h": "<h> + <h>; <h> / <h>; - <h>; <i>::int2; <h> & <h>",
    "i": "<i> + <i>; <i> - <h>; <i> * <i>; <i> / <i>; <i> % <i>; abs(<i>); <i> | <i>; <n>::int4;"
    "<f>::int4; <b>::int4; length(<s>); octet_length(<s>); length(<y>); position(<s> IN <s>);"
    "<d> - <d>; (<a>)[i]; cardinality(<a>); array_length(<a>, 1); <s>::int4",
    "l": "<l> + <i>; <l> * <l>; <l> / <i>; mod(<l>, <l>); - <l>; <n>::int8",
    "n": "<n> + <i>; <n> - <n>; <n> * <n>; <n> / <n>; <l> / <n>; <n> % <n>; abs(<n>); round(<n>);"
    "round(<n>, <h> % 9); trunc(<n>, 1); floor(<n>); ceil(<n>); <n>::numeric(6,2); <r>::numeric;"
    "extract(epoch FROM <z>); extract(dow FROM <d>); extract(second FROM <t>); <j>::numeric;"
    "extract(year FROM <p>); extract(epoch FROM <p>); extract(hour FROM <c>)",
    "r": "<r> + <r>; <r> * <r>; <r> / <r>; <i>::float4; <f>::float4",
    "f": "<f> + <i>; <f> * <f>; <f> / <n>; <r> - <i>; <r> * <n>; sqrt(<f>); power(<f>, <h>);"
    "round(<f>); floor(<i>); <n>::float8; - <f>; <i> ^ 2",
    "s": "<s> || <s>; <s> || <i>; <b> || <s>; concat(<x>, <s>, <b>); <x>::text; lower(<s>);"
    "substring(<s> FROM <i> FOR <i>); substr(<s>, <i>); left(<s>, <i>); right(<s>, <h>); md5(<s>);"
    "trim(<s>); ltrim(<s>, <s>); rtrim(<s>, <s>); btrim(<v>, <s>); lpad(<s>, <i> % 9, <s>);"
    "rpad(<s>, <h> % 9); repeat(<s>, <i> % 4); replace(<s>, <s>, <s>); <j> ->> <s>; <j> ->> <i>;"
    "jsonb_typeof(<j>); md5(<y>)",
    "v": "<s>::varchar(2)",
    "y": "<y> || <y>; sha256(<y>)",
    "d": "<d> + <i>; <d> - <h>; <t>::date",
    "c": "<c> + <p>; <c> - <p>; <t>::time(0); <p>::time",
    "t": "<t> + <p>; <d> - <p>; <d> + <c>; date_trunc('week', <t>); date_trunc('hour', <t>)",
    "z": "<p> + <z>; <z> - <p>; date_trunc('quarter', <d>); to_timestamp(<i>); <t>::timestamptz",
    "p": "<p> + <p>; <p> - <p>; - <p>; <p> * (h % 9); <p> / 4; 1.5 * <p>; <t> - <t>; <c> - <c>;"
    "<z> - <d>",
    "j": "to_jsonb(<x>); jsonb_build_object(<s>, <x>, 'k', <x>); jsonb_build_object(<i>, <j>);"
    "<j> -> <s>; <j> -> <i>; <j> || <j>; <j> - <s>",
    "a": "ARRAY[<i>, <h>]; <a> || <a>; <a> || <i>; <i> || <a>",
}
ANY_TYPE = "coalesce(<x>, <x>); nullif(<x>, <x>); greatest(<x>, <x>); least(<x>, <x>, <x>);"
ANY_TYPE += "CASE WHEN <b> THEN <x> ELSE <x> END; CASE <i> WHEN <i> THEN <x> WHEN 1 THEN <x> END"


def table(random, rows):
    """The statements that make the table `t`."""
    columns = ", ".join(f"{name} {kind}" for name, (kind, _) in COLUMNS.items())
    values = (
        ", ".join(quote(random.choice([*values, None])) for _, values in COLUMNS.values())
        for _ in range(rows)
    )
    return [
        f"CREATE TABLE t (id int PRIMARY KEY, {columns})",
        "INSERT INTO t VALUES " + ", ".join(f"({n}, {row})" for n, row in enumerate(values)),
    ]


def expression(random, kind, depth):
    """Every leaf is a column, since PostgreSQL reports a constant's error even if it is unused."""
    if depth == 0:
        return kind
    generic = random.random() < 0.15 and kind != "v"
    form = random.choice((ANY_TYPE if generic else FORMS[kind]).split(";")).strip()
    form = form.replace("<x>", f"<{kind if generic else random.choice(list(COLUMNS))}>")
    for name in COLUMNS:
        while f"<{name}>" in form:
            form = form.replace(f"<{name}>", expression(random, name, random.randrange(depth)), 1)
    return f"({form})"
