import { box, html, text } from './dom.js';
import { word } from './format.js';

const tones = {
  good: ['streaming', 'completed', 'active', 'running'],
  busy: ['starting', 'copying', 'catching up'],
  warn: ['retrying', 'pending', 'draining', 'interrupted', 'setup timeout', 'task timeout', 'reaped', 'fenced'],
  bad: ['failed', 'problem'],
};

export function pill(state) {
  const label = word(state);
  return text(`pill ${Object.keys(tones).find(tone => tones[tone].includes(label)) ?? 'quiet'}`, label);
}

export const card = (id, title, note, ...children) =>
  html('section', { class: 'card', id }, box('heading', html('h2', {}, title), text('muted', note)), children);
