// This module keeps the user's choices in the page's address, so that they survive a reload and travel in a link.
// TensorBoard owns the part after #, so they go in the query, each under a name that starts with "decoding.".

const PREFIX = "decoding.";
const page = window.parent;

// Returns the text that the address holds under this name, or null.
export function readLink(name) {
  return new URL(page.location.href).searchParams.get(PREFIX + name);
}

// Puts these values in the address. A value of null is taken out.
export function writeLink(values) {
  const address = new URL(page.location.href);
  for (const [name, value] of Object.entries(values)) {
    if (value === null) address.searchParams.delete(PREFIX + name);
    else address.searchParams.set(PREFIX + name, value);
  }
  page.history.replaceState(page.history.state, "", address);
}
