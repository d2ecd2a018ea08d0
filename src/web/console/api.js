// Throws {cause, remedy}. The path is relative, for a proxy that adds a prefix.
export async function call(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" } };
  let response, answer;
  try {
    const url = new URL(`api/${path}`, location.origin + location.pathname);
    response = await fetch(url, body && { ...post, body: JSON.stringify(body) });
    answer = await response.json();
  } catch {
    throw { cause: "the server does not answer", remedy: "see that it runs" };
  }
  if (!response.ok) throw answer.error;
  return answer;
}

// Shows the answer every two seconds, until `signal` aborts.
export async function follow(path, signal, show) {
  const offline = document.getElementById("offline");
  offline.hidden = true;
  while (!signal.aborted) {
    if (!document.hidden) {
      const [answer, error] = await call(path).then((value) => [value], (reason) => [null, reason]);
      if (signal.aborted) return;
      offline.hidden = !error;
      if (error) offline.textContent = `This page is not current: ${error.cause}; ${error.remedy}.`;
      else show(answer);
    }
    await new Promise((resolve) => setTimeout(resolve, 2000));
  }
}
