import { setStale } from "./api.js";
import { showFeed } from "./feed.js";
import { showForm } from "./form.js";
import { showList } from "./list.js";
import { showSource } from "./source.js";

let page;

function route() {
  page?.abort();
  page = new AbortController();
  const main = document.querySelector("main");
  main.replaceChildren();
  setStale("");
  const id = location.hash.match(/^#\/jobs\/(\d+)$/)?.[1];
  const section = ["#/source", "#/new"].includes(location.hash) ? location.hash : "#/";
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === section ? "page" : null;
  if (id) showFeed(main, id, page.signal);
  else if (section === "#/new") showForm(main);
  else if (section === "#/source") showSource(main, page.signal);
  else showList(main, page.signal);
}

addEventListener("hashchange", route);
route();
