// Builds nodes. A string only ever becomes a text node or an attribute's value, never markup.

function setAttribute(node, name, value) {
  // The page's content policy allows styles through the object model only.
  if (name === 'style') node.style.cssText = value;
  else node.setAttribute(name, value);
}

const present = children => children.flat(Infinity).filter(child => child || child === 0);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) setAttribute(node, name, value);
  node.append(...present(children));
  return node;
}

export const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);

export const box = (classes, ...children) => html('div', { class: classes }, children);

export const text = (classes, ...children) => html('span', { class: classes }, children);

// Changes only what differs, so that focus, selections and scroll positions outlast a refresh.
export function show(parent, ...children) {
  patchChildren(parent, html('div', {}, children));
}

function patchChildren(parent, model) {
  const old = [...parent.childNodes];
  const wanted = [...model.childNodes];
  wanted.forEach((node, i) => (old[i] ? patch(old[i], node) : parent.append(node)));
  old.slice(wanted.length).forEach(node => node.remove());
}

function patch(node, model) {
  if (node.isEqualNode(model)) return;
  if (node.nodeName !== model.nodeName || node.nodeType === Node.TEXT_NODE) return node.replaceWith(model);
  for (const name of node.getAttributeNames()) {
    if (!model.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) setAttribute(node, name, value);
  patchChildren(node, model);
}
