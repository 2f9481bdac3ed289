// This module keeps the user's choices in the page's address, so that they survive a reload and travel in a link.
// TensorBoard owns the part after #, so they go in the query, each under a name that starts with "decoding.".

const PREFIX = "decoding.";
const page = window.parent;
const isOurs = (key) => key.startsWith(PREFIX);
const choices = new Map([...new URL(page.location.href).searchParams].filter(([key]) => isOurs(key)));

// Returns the text that the address holds under this name, or null.
export function readLink(name) {
  return choices.get(PREFIX + name) ?? null;
}

// Puts these values in the address. A value of null is taken out.
export function writeLink(values) {
  for (const [name, value] of Object.entries(values)) {
    if (value === null) choices.delete(PREFIX + name);
    else choices.set(PREFIX + name, String(value));
  }
  updateAddress();
}

function updateAddress() {
  if (withChoices(page.location.href) === page.location.href) return;
  try {
    page.history.replaceState(page.history.state, "", page.location.href);
  } catch {
    // Some browsers refuse a flood of changes, such as a dragged slider makes. The next check catches up.
  }
}

function withChoices(text) {
  const address = new URL(text, page.location.href);
  for (const key of [...address.searchParams.keys()]) {
    if (isOurs(key) && !choices.has(key)) address.searchParams.delete(key);
  }
  for (const [key, value] of choices) address.searchParams.set(key, value);
  return address.href;
}

// TensorBoard rewrites the query from what it read when the page loaded, which would undo every later choice.
// So each address that is written gets the present choices first.
for (const method of ["pushState", "replaceState"]) {
  const write = page.History.prototype[method].bind(page.history);
  page.history[method] = (state, title, address) => write(state, title, withChoices(address ?? page.location.href));
}

// The Back button, too, can bring back an address with older choices.
setInterval(updateAddress, 1000);
