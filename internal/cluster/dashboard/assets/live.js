// Keeps a page current. It fetches the page again and changes only what differs, so that scrolling,
// selected text, opened logs and half-typed searches survive.

const main = document.querySelector("main");
const stale = document.getElementById("stale");
const retryMilliseconds = 3000;
const timeoutMilliseconds = 40000;

function isSame(a, b) {
  return a.nodeName === b.nodeName && a.id === b.id;
}

function patchAttributes(element, fresh) {
  for (const name of new Set([...element.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === element.getAttribute(name)) {
      continue; // the reader decides what is open
    }
    if (value === null) {
      element.removeAttribute(name);
    } else {
      element.setAttribute(name, value);
    }
  }
}

function patchText(node, text) {
  if (!text.startsWith(node.data)) {
    node.data = text;
  } else if (text !== node.data) {
    node.appendData(text.slice(node.length)); // keeps a selection in a log that grows
  }
}

function patchChildren(element, fresh) {
  let next = element.firstChild;
  for (const wanted of [...fresh.childNodes]) {
    // Nodes are matched by id where they have one, and by position otherwise.
    let match = next;
    while (wanted.id && match && !isSame(match, wanted)) {
      match = match.nextSibling;
    }
    if (!match || !isSame(match, wanted)) {
      element.insertBefore(wanted, next);
      continue;
    }
    removeBetween(next, match);
    patch(match, wanted);
    next = match.nextSibling;
  }
  removeBetween(next, null);
}

function removeBetween(node, end) {
  while (node !== end) {
    const following = node.nextSibling;
    node.remove();
    node = following;
  }
}

function patch(node, fresh) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    patchText(node, fresh.data);
  } else if (!node.isEqualNode(fresh)) {
    patchAttributes(node, fresh);
    patchChildren(node, fresh);
  }
}

function logs() {
  return [...main.querySelectorAll(".log")];
}

// followLogs runs a change, and then shows the end of each log that the reader has not scrolled up.
function followLogs(change) {
  const held = logs().filter((log) => log.scrollTop + log.clientHeight < log.scrollHeight - 4);
  change();
  logs().filter((log) => !held.includes(log)).forEach(showEnd);
}

function showEnd(log) {
  log.scrollTop = log.scrollHeight;
}

async function refresh() {
  // Built from its parts, as fetch refuses an address that holds a user name and password.
  const address = location.origin + location.pathname + location.search;
  const response = await fetch(address, { signal: AbortSignal.timeout(timeoutMilliseconds) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!response.ok) {
    throw new Error(page.getElementById("problem")?.textContent ?? `the server answered ${response.status}`);
  }
  followLogs(() => patch(main, page.querySelector("main")));
  document.title = page.title;
}

function sleep(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

async function untilVisible() {
  while (document.hidden) {
    await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
  }
}

async function keepCurrent() {
  let updated = new Date();
  for (;;) {
    await sleep(stale.hidden ? Number(main.dataset.refresh) : retryMilliseconds);
    await untilVisible();
    try {
      await refresh();
      updated = new Date();
      stale.hidden = true;
    } catch (error) {
      const unreachable = error instanceof TypeError || error instanceof DOMException;
      const reason = unreachable ? "the command that serves this page has ended, or cannot be reached" : error.message;
      stale.textContent = `Not updated since ${updated.toLocaleTimeString()}: ${reason}`;
      stale.hidden = false;
    }
  }
}

logs().forEach(showEnd);
main.addEventListener("change", (event) => event.target.matches("select") && event.target.form.requestSubmit());
// Going back restores what was last chosen in a form, which is what led away from this page.
addEventListener("pageshow", (event) => event.persisted && main.querySelectorAll("form").forEach((form) => form.reset()));
keepCurrent();
