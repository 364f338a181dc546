import { box, html, text } from './dom.js';
import { clock, duration, percent } from './format.js';
import { card, pill } from './widgets.js';

const hues = 6;
// A bar narrower than this share of the timeline has no room for its generation.
const labelledShare = 0.06;

// Owners are the stream's last tasks, newest first.
export function timeline(owners, now) {
  if (owners.length === 0) return card('owners', 'Owners', 'No reader has had this job yet');
  const spans = owners.map(task => ({
    ...task, start: Date.parse(task.startedAt), end: task.endedAt ? Date.parse(task.endedAt) : now,
  }));
  const first = spans.at(-1).start;
  const share = millis => millis / Math.max(now - first, 1);
  const readers = [...new Set(spans.map(span => span.reader))].sort();
  const hue = reader => `hue-${readers.indexOf(reader) % hues}`;

  const bar = span => html('div', {
    class: `bar ${hue(span.reader)}`,
    style: `left: ${percent(share(span.start - first))}; width: ${percent(share(span.end - span.start))}`,
    title: `Generation ${span.generation}: ${span.reason || 'running'}`,
  }, share(span.end - span.start) > labelledShare && span.generation);
  const lanes = readers.map(reader => [text('name', reader), box('lane', spans.filter(span => span.reader === reader).map(bar))]);

  const rows = spans.map(span => box('row',
    text('mono', `#${span.generation}`),
    text(`key name ${hue(span.reader)}`, span.reader),
    text('muted when', `${clock(span.start)}, for ${duration((span.end - span.start) / 1000)}`),
    pill(span.endedAt ? span.outcome : 'running'),
    text('why', span.reason)));
  return card('owners', 'Owners', 'Who had the stream at each generation, and why it moved',
    box('lanes', lanes, box('axis', text('', clock(first)), text('', 'now'))),
    box('rows', rows));
}
