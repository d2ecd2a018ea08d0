import { call } from "./api.js";
import { element, fill, notice } from "./dom.js";

function field(label, hint, properties) {
  const input = element("input", { autocomplete: "off", spellcheck: false, ...properties });
  return element("label", element("b", label), input, element("small", hint));
}

function findings({ problems, warnings }) {
  return [
    ...problems.map((problem) => notice("bad", "Problem", problem)),
    ...warnings.map((warning) => notice("warn", "Warning", warning)),
    !problems.length && notice("good", "Nothing stands in this feed's way.", {}),
  ];
}

export function showForm(main) {
  document.title = "New feed · Tidemark";
  const fields = element(
    ".stack",
    field("Tables", "Names as in SQL, a pattern such as sales.*, or DATABASE shop", {
      name: "tables",
      placeholder: "orders, customers",
    }),
    field("Sink", "kafka://, s3://, webhook-https://, postgres://, nodelocal://1/ or null://", {
      name: "sink",
      placeholder: "kafka://localhost:9092",
    }),
    field("Options", "With commas between them", { name: "options", value: "updated, resolved='1s'" }),
  );
  const statement = element("textarea", { name: "statement", required: true, spellcheck: false, rows: 4 });
  const check = element("button", { value: "check" }, "Check");
  const create = element("button.primary", { value: "create" }, "Create");
  const results = element(".stack", { role: "status" });
  const form = element(
    "form.card.stack",
    fields,
    element("label", element("b", "Statement"), statement, element("small", "This is what runs. Edit it for a query.")),
    element(".actions", check, create),
  );

  fields.oninput = () => {
    const [tables, sink, options] = ["tables", "sink", "options"].map((name) => form.elements[name].value.trim());
    const into = `INTO '${sink.replaceAll("'", "''")}'`;
    statement.value = `CREATE CHANGEFEED FOR ${tables}\n${into}${options && `\nWITH ${options}`}`;
  };
  form.oninput = () => fill(results);
  form.onsubmit = async (event) => {
    event.preventDefault();
    const body = { statement: statement.value };
    check.disabled = create.disabled = true;
    fill(results, notice("quiet", "Checking the source and the sink…", {}));
    try {
      const found = await call("check", body);
      fill(results, findings(found));
      if (event.submitter === create && !found.problems.length) {
        location.hash = `#/jobs/${(await call("jobs", body)).job_id}`;
      }
    } catch (error) {
      fill(results, notice("bad", "Problem", error));
    }
    check.disabled = create.disabled = false;
  };
  main.append(element("h1", "New feed"), element(".pair", form, results));
  form.elements.tables.focus();
}
