import { showFeed } from "./feed.js";
import { showForm } from "./form.js";
import { showList } from "./list.js";

let page;

function route() {
  page?.abort();
  page = new AbortController();
  const main = document.querySelector("main");
  main.replaceChildren();
  document.getElementById("offline").hidden = true;
  const id = location.hash.match(/^#\/jobs\/(\d+)$/)?.[1];
  if (id) showFeed(main, id, page.signal);
  else if (location.hash === "#/new") showForm(main);
  else showList(main, page.signal);
}

addEventListener("hashchange", route);
route();
