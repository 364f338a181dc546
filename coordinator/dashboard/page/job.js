import { chartRow } from './charts.js';
import { box, html, text } from './dom.js';
import { bytes, clock, compact, count, duration, number, percent } from './format.js';
import { timeline } from './timeline.js';
import { card, pill } from './widgets.js';

const listedTables = 200;

export const isRunning = job => /STARTING|COPYING|CATCHING_UP|STREAMING/.test(job.state);

export const lagOf = job => (job.position && job.state !== 'JOB_STATE_COPYING' ? duration(job.lag) : '–');

export function jobView({ job, history }, owners, now, pointer) {
  return [
    box('title', html('h1', {}, job.name), pill(job.state), text('muted', job.detail)),
    box('route mono muted', text('', job.from), ' → ', text('', job.to)),
    box('', notice(job)),
    tiles(job),
    chartRow(history, pointer),
    box('', tableNotes(job.tables)),
    timeline(owners, now),
    job.copy && copyProgress(job.copy),
  ];
}

function notice(job) {
  if (job.error) return box('notice bad', html('strong', {}, 'Error'), text('', job.error));
  return job.lastError && box('notice quiet', html('strong', {}, `Last error, ${clock(job.lastErrorAt)}`), text('', job.lastError));
}

function tiles(job) {
  const tile = (label, value, note) => box('card tile', text('muted', label), html('b', { title: value }, value), text('muted', note));
  return box('tiles',
    tile('Lag', lagOf(job), job.position && `${bytes(job.lagBytes)} behind`),
    tile('Rows a second', number(job.rowsPerSecond), isRunning(job) && `${count(job.changes, 'change')} by this owner`),
    tile('Log kept at the source', job.retainedBytes > 0 ? bytes(job.retainedBytes) : '–', job.position && `checkpoint ${job.position}`),
    tile(isRunning(job) ? 'Owner' : 'Last owner', job.reader || '–', job.reader && `generation ${job.generation}`));
}

function tableNotes({ notes, omitted }) {
  return notes.length + omitted > 0 && card('notes', 'Tables that are not streaming', omitted > 0 && `${number(omitted)} more are not listed`,
    box('rows', notes.map(note => box('row', text('mono', `${note.table.schema}.${note.table.name}`), pill(note.state), text('why', note.reason)))));
}

const isDone = copy => copy.splitsDone >= copy.splits;

// Goes by splits once the source's estimate has proved too low.
function shareOf(copy) {
  const [rows, estimate] = [Number(copy.rows), Number(copy.estimatedRows)];
  if (isDone(copy)) return 1;
  return rows < estimate ? rows / estimate : copy.splitsDone / copy.splits;
}

function copyRow(name, copy) {
  const rows = isDone(copy) || copy.estimatedRows === '0' ? count(copy.rows, 'row') : `${compact(copy.rows)} of about ${compact(copy.estimatedRows)} rows`;
  return box('row',
    text('mono name', name),
    html('div', { class: `meter ${isDone(copy) ? 'good' : 'busy'}`, role: 'progressbar', 'aria-label': name, 'aria-valuenow': Math.floor(100 * shareOf(copy)) },
      html('i', { style: `width: ${percent(shareOf(copy))}` })),
    text('share', `${Math.floor(100 * shareOf(copy))}%`),
    text('muted amount', `${rows}, ${copy.splitsDone}/${count(copy.splits, 'split')}`));
}

function copyProgress(copy) {
  const rank = table => (isDone(table) ? 2 : table.rows > 0 ? 0 : 1);
  const tables = copy.tables.toSorted((a, b) => rank(a) - rank(b));
  const more = tables.length - listedTables;
  return card('copy', 'Copy', tables.length > 0 && `${number(tables.filter(isDone).length)} of ${count(tables.length, 'table')} done`,
    box('rows', copyRow('all tables', copy), tables.slice(0, listedTables).map(table => copyRow(table.table, table)),
      more > 0 && box('muted', `and ${number(more)} more`)));
}
