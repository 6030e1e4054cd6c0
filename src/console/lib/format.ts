import { markCost, markEstimate, type Usage } from '../../messages/values.js';

const UNITS = [
  ['d', 86_400_000],
  ['h', 3_600_000],
  ['min', 60_000],
  ['s', 1_000],
] as const;

export function duration(ms: number): string {
  const [unit, size] = UNITS.find(([, least]) => ms >= least) ?? ['ms', 1];
  const amount = Math.max(0, ms / size);
  return `${amount < 10 && size > 1 ? Number(amount.toFixed(1)) : Math.round(amount)} ${unit}`;
}

export function relativeTime(time: number): string {
  const ms = time - Date.now();
  const [unit, size] = UNITS.find(([, least]) => Math.abs(ms) >= least) ?? ['s', 1_000];
  const amount = `${Math.floor(Math.abs(ms) / size)} ${unit}`;
  return Math.abs(ms) < 10_000 ? 'just now' : ms < 0 ? `${amount} ago` : `in ${amount}`;
}

/** It has the digits that the CLI prints. An unknown cost is a dash, never zero. */
export function dollars(usage: Usage | undefined): string {
  if (usage?.cost === undefined) return '–';
  return markCost(`$${usage.cost.toFixed(6).replace(/0{1,4}$/, '')}`, usage);
}

const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumFractionDigits: 1 });

export function count(amount: number | undefined): string {
  return amount === undefined ? '–' : compact.format(amount);
}

export function tokens(
  usage: Usage | undefined,
  which: `${'input' | 'output' | 'total'}Tokens` = 'totalTokens',
): string {
  return markEstimate(count(usage?.[which]), usage ?? {});
}

/** Tokens and cost, as far as they are known. */
export function spending(usage: Usage | undefined): string[] {
  const used = usage?.totalTokens ? [`${tokens(usage)} tokens`] : [];
  return usage?.cost === undefined ? used : [...used, dollars(usage)];
}

export function plural(amount: number, noun: string): string {
  return `${amount} ${noun}${amount === 1 ? '' : 's'}`;
}

export function words(name: string): string {
  return name.replaceAll('_', ' ');
}

export function by({ actor, reason }: { actor?: string; reason?: string }): string {
  return `${actor ? ` by ${actor}` : ''}${reason ? `: ${reason}` : ''}`;
}

/** Undefined unless the text is a JSON object or array whose numbers survive parsing. */
export function structured(text: string): object | undefined {
  try {
    return /^\s*[[{]/.test(text) && !/\d{16}/.test(text) ? (JSON.parse(text) as object) : undefined;
  } catch {
    return undefined;
  }
}

export function pretty(text: string): string {
  const value = structured(text);
  return value ? JSON.stringify(value, null, 2) : text;
}

/** `crypto.randomUUID` is missing on a page that is served over plain HTTP. */
export function randomId(): string {
  return Array.from(crypto.getRandomValues(new Uint8Array(8)), (byte) => byte.toString(16).padStart(2, '0')).join('');
}
