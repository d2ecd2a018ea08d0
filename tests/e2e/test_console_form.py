"""The console's form for a new feed, in a browser."""

import json

from selenium.webdriver.common.by import By

from browser import MARKUP
from lakes import Directory
from outputs import KafkaOutput
from rig import wait_until
from rules import SHOP, hashed
from web import api


def test_a_masked_feed_to_kafka_is_made_of_names_that_look_like_html(
    console, db15, kafka, own_store
):
    table = f'"{MARKUP}"'
    db15.sql(
        f"""CREATE TABLE {table} (k text, "e*'mail" text, "<i>" text,
            g int GENERATED ALWAYS AS (1) STORED)""",
        f"INSERT INTO {table} VALUES ('</td>{MARKUP}', 'ann@a', 'SECRET')",
    )
    server, output = own_store(db15.uri), KafkaOutput(kafka, "t")
    console.open(server)
    console.shows("main", "no feeds yet")
    console.press("New feed")
    console.shows(".picker", "1 row")
    console.shows(".picker summary", "no primary key")
    console.find(By.TAG_NAME, "summary").click()
    console.shows(".picker .sql", f"ALTER TABLE public.{table} REPLICA IDENTITY FULL;")
    console.press("Create")
    console.shows(".results .bad", "no table is chosen")
    db15.sql(f"ALTER TABLE {table} ADD PRIMARY KEY (k)")
    console.press("Look again")
    wait_until(lambda: not console.text(".picker summary"), "the table to be ready")

    console.tick(f"public.{table}")
    console.shows(".preview", "SECRET")
    console.choose('mask."<i>"', "Leave out")
    console.choose('mask."e*\'mail"', "Hash")
    console.enter("hash_key", "it's a key")
    console.shows(".preview", hashed("ann@a", "it's a key"))
    assert "SECRET" not in console.text(".preview")
    assert "s a key" not in console.statement
    console.press("Create")
    console.shows(".results .bad", '"Brokers" is empty')
    console.enter("sink.brokers", f"kafka://{kafka.address}?topic_name=t")
    console.enter("sink.topic_prefix", output.prefix)
    console.enter("name", MARKUP)
    console.press("Create")
    console.shows(".results .warn", "generated")
    assert db15.is_untouched()
    console.check("form")

    console.press("Create anyway")
    console.shows("h1", MARKUP)
    console.shows(".sample", f"</td>{MARKUP}")
    console.check("feed")
    ((_, value),) = wait_until(output.records, "the row")
    sent = {"k": f"</td>{MARKUP}", "e*'mail": hashed("ann@a", "it's a key")}
    assert json.loads(value)["after"] == sent

    console.press("Copy into a new feed")
    console.press("Create")
    console.shows(".results .bad", "‹redacted› in place of a secret")
    console.enter("statement", console.statement.replace("‹redacted›", "k"))
    console.press("Check")
    console.shows(".results .warn", "today's names")


def test_a_mirror_and_iceberg_tables_are_made(console, db15, target, own_store, readers):
    db15.sql(SHOP)
    server = own_store(db15.uri)
    console.open(server, "new")
    console.field("all_tables").click()
    assert "avro" in console.text("[name=format]")
    assert "parquet" not in console.text("[name=format]")
    console.tick("Mirror")
    assert console.each("[name=format]", "n.checkVisibility()") == [False]
    console.enter("sink.database", target.uri)
    console.enter("sink.password", "p&ss' SECRET")
    console.shows(".preview", "shown as JSON")
    assert "SECRET" not in console.statement
    console.press("Create")
    console.shows(".tables b", "orders,staff")
    wait_until(lambda: len(target.sql("TABLE staff")) == 2, "the mirror's rows")

    console.press("New feed")
    console.tick("public.orders")
    console.tick("Iceberg files")
    console.enter("sink.place", f"file://{server.files}/lake")
    console.choose("option", "min_checkpoint_frequency")
    console.enter("option.min_checkpoint_frequency", "200ms")
    console.press("Create")
    console.shows("dl", "Delivered up to")
    console.shows(".tables td:nth-child(5)", "3")
    console.check("iceberg")
    assert len(readers.read(Directory(server.files / "lake").table("orders"))) == 3


def test_what_was_typed_is_never_lost(console, store):
    store.sql(SHOP)
    console.open(store, "new")
    console.tick("public.orders")
    console.field("statement").send_keys(", diff")
    edited = console.statement
    console.enter("sink.brokers", "elsewhere:9092")
    assert console.statement == edited
    console.press("Feeds")
    console.shows("h1", "Feeds")
    console.driver.back()
    assert console.statement == edited
    assert console.field("sink.brokers").get_property("value") == "elsewhere:9092"
    console.choose("mask.item", "Leave out")
    console.press("Create")
    console.shows(".results .bad", "does not mask public.orders.item")
    console.press("Rebuild it from the fields")
    assert "kafka://elsewhere:9092" in console.statement
    assert "diff" not in console.statement


def test_a_creation_that_waits_says_for_what_and_takes_nothing_away(console, db15, own_store):
    db15.sql(SHOP)
    server = own_store(db15.uri)
    console.open(server, "new")
    console.tick("public.orders")
    console.tick("Nowhere")
    with db15.connect() as writer, writer.transaction():
        writer.execute("INSERT INTO orders VALUES (9)")
        console.press("Create")
        console.shows(".progress .warn", str(writer.info.backend_pid))
        console.enter("name", "typed since")
        console.check("waiting")
    console.shows(".progress .good", "Job 1 has been created")
    assert console.text("h1") == "New feed"
    assert console.field("name").get_property("value") == "typed since"


def test_the_server_takes_each_format_and_shape_that_the_form_offers(console, store):
    store.sql("CREATE TABLE t (k int PRIMARY KEY, s text)")
    console.open(store, "new")
    console.tick("public.t")
    statements = console.driver.execute_script("""
        const field = (name) => document.querySelector(`[name=${name}]`);
        const choices = (name) => [...Array(field(name).length || 1).keys()].map((at) => () => {
            field(name).selectedIndex = at;
            field(name).dispatchEvent(new Event("change", { bubbles: true }));
        });
        return [...document.querySelectorAll("[name=sink]")].flatMap((sink) => {
            sink.click();
            return choices("format").flatMap((format) => (format(), choices("envelope")
                .map((envelope) => (envelope(), field("statement").value))));
        })""")
    assert len(set(statements)) > 40
    for statement in statements:
        problems = api(store, "preview", statement)["problems"]
        assert not problems, statement
