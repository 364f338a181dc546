// Protobuf's JSON gives 64-bit numbers, durations and times as strings.

const digits = (n, most) => Number(n).toLocaleString('en', { maximumFractionDigits: most });

export const number = n => digits(n, n > 0 && n < 10 ? 1 : 0);

export const compact = n => Number(n).toLocaleString('en', { notation: 'compact', maximumFractionDigits: 1 });

export const count = (n, noun) => `${number(n)} ${noun}${Number(n) === 1 ? '' : 's'}`;

export function bytes(n) {
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), 4);
  return `${number(n / 1024 ** power)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

export function duration(value) {
  const seconds = Math.max(parseFloat(value), 0);
  if (seconds > 0 && seconds < 1) return `${digits(seconds * 1000, 0)} ms`;
  const [size, unit] = [[86400, 'd'], [3600, 'h'], [60, 'min']].find(([size]) => seconds >= 2 * size) ?? [1, 's'];
  return `${number(seconds / size)} ${unit}`;
}

/** @param {{state: string, lag?: string | number | null}} job */
export function lagText({ state, lag = null }) {
  if (state === 'JOB_STATE_COMPLETED' || state === 'JOB_STATE_CUT_OVER') return '–';
  return lag === null ? 'unknown' : duration(lag);
}

// Gives the day too, unless it is today.
export function clock(time) {
  const date = new Date(time);
  const day = date.toDateString() === new Date().toDateString() ? {} : { month: 'short', day: 'numeric' };
  return date.toLocaleString('en', { ...day, hour: '2-digit', minute: '2-digit', second: '2-digit', hourCycle: 'h23' });
}

// Turns JOB_STATE_CATCHING_UP into "catching up".
export const word = name => name.replace(/^(JOB_STATE|TABLE_STATE|OUTCOME|HEALTH)_/, '').replaceAll('_', ' ').toLowerCase();

export const percent = share => `${(100 * share).toFixed(2)}%`;
