import { sparkline } from './charts.js';
import { box, html, show, text } from './dom.js';
import { compact, count } from './format.js';
import { jobView, lagOf } from './job.js';
import { card, pill } from './widgets.js';

const refreshEvery = 1000;
const patience = 10_000;

const byId = id => document.getElementById(id);

let shown = null; // what the page has last drawn
let pointer = null;
let timer;
let latest = 0; // numbers the refreshes, so that a slow one cannot undo a later one

async function get(path) {
  const response = await fetch(`api/${path}`, { signal: AbortSignal.timeout(patience) });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

async function load() {
  const overview = await get('overview');
  const { jobs } = overview.jobs;
  const chosen = jobs.find(job => `#${job.name}` === location.hash) ?? jobs[0];
  if (!chosen) return { overview };
  const detail = await get(`jobs/${chosen.name}`);
  // The owners come from the store, so they are read only when they may have changed.
  const turn = ['id', 'generation', 'state', 'detail', 'lastErrorAt'].map(key => detail.job[key]).join();
  const owners = turn === shown?.turn ? shown.owners : (await get(`jobs/${chosen.name}/owners`)).tasks;
  return { overview, detail, turn, owners };
}

async function refresh() {
  clearTimeout(timer);
  const mine = ++latest;
  const loaded = document.hidden && shown ? shown : await load().catch(() => null);
  if (mine !== latest) return;
  timer = setTimeout(refresh, refreshEvery);
  document.body.classList.toggle('stale', !loaded);
  show(byId('link'), loaded ? text('pill good', 'live') : text('pill bad', 'no answer from the coordinator'));
  if (loaded) {
    shown = loaded;
    draw();
  }
}

function draw() {
  const { overview, detail } = shown;
  const { jobs } = overview.jobs;
  const { readers } = overview.readers;
  document.title = detail ? `${detail.job.name} · Baton` : 'Baton';
  show(byId('version'), overview.version);
  show(byId('jobs'), card('job-list', 'Jobs', jobs.length,
    box('rows', jobs.map(job => jobLink(job, overview.rates[job.id] ?? [], job.id === detail.job.id)))));
  show(byId('readers'), card('reader-list', 'Readers', readers.length,
    box('rows', readers.map(readerRow), readers.length === 0 && box('muted', 'None. Start one with cdc-reader.'))));
  drawJob();
}

function drawJob() {
  const { overview, detail, owners } = shown;
  show(byId('job'), detail
    ? jobView(detail, owners, overview.now, pointer)
    : card('empty', 'No jobs yet', '', box('muted', 'Create one with ', html('code', {}, 'baton apply JOB.yaml'))));
}

function jobLink(job, rates, current) {
  const problems = job.tables.notes.filter(note => note.state === 'TABLE_STATE_PROBLEM').length;
  return html('a', { class: 'entry', href: `#${job.name}`, 'aria-current': current },
    html('b', { class: 'name' }, job.name), pill(job.state),
    text('muted', `lag ${lagOf(job)} · ${compact(job.rowsPerSecond)}/s`), sparkline(rates),
    problems > 0 && text('alarm', `${count(problems, 'table')} not replicated`));
}

const readerRow = reader => box('entry',
  html('b', { class: 'name' }, reader.name), pill(reader.draining ? 'draining' : 'active'),
  text('muted mono name', reader.address), text('muted', count(reader.tasks, 'task')));

function point(event) {
  const plot = event.type === 'pointermove' && event.target.closest('.plot')?.getBoundingClientRect();
  const place = plot ? (event.clientX - plot.left) / plot.width : null;
  if (place === pointer) return;
  pointer = place;
  drawJob();
}

byId('job').addEventListener('pointermove', point);
byId('job').addEventListener('pointerleave', point);
addEventListener('hashchange', refresh);
refresh();
