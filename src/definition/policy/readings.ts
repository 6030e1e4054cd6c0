import type { CheckVerdict } from '../../session/state/pin.js';
import { isJsonText, understood, valuesIn } from './unfolded.js';

// One check may have to see one text in several forms. These functions ask it about each, and make one verdict of that.

/** A verdict with its reason or its replacement. A pass is undefined. */
export type Said = { readonly verdict: CheckVerdict; readonly text: string } | undefined;

/** Runs one check on one text. */
export type Ask = (text: string) => Promise<Said>;

function objects(said: Said): boolean {
  return said !== undefined && said.verdict !== 'replace';
}

/** Asks about the unfolded text, and folds the replacement. */
async function askUnfolded(ask: Ask, text: string, also?: (index: number) => boolean): Promise<Said> {
  const reading = understood(text, also);
  const said = await ask(reading.text);
  return said?.verdict === 'replace' ? { ...said, text: reading.fold(said.text) } : said;
}

/**
 * Gives a replacement that is still JSON, if the check broke the JSON only by masking a number, by writing a quote or by
 * matching past the end of a string. Only the values that it changes are unfolded, so that patterns for the others match.
 */
async function keepingJson(ask: Ask, text: string): Promise<Said> {
  const isKept = (said: Said): said is NonNullable<Said> => said?.verdict === 'replace' && isJsonText(said.text);
  const trial = await askUnfolded(ask, text, () => true);
  if (!isKept(trial)) return undefined;
  const [before, after] = [valuesIn(text), valuesIn(trial.text)];
  const said = await askUnfolded(ask, text, (index) => before[index] !== after[index]);
  return isKept(said) ? said : undefined;
}

/** True if the check turned the unfolded text down only for not being JSON. Such a check decodes the strings itself. */
async function wantsJson(ask: Ask, text: string, said: NonNullable<Said>): Promise<boolean> {
  if (!isJsonText(text) || (!objects(said) && isJsonText(said.text))) return false;
  const control = await ask(`${text} .`);
  if (control?.verdict !== said.verdict) return false;
  // A check whose own service has just gone down turns everything down.
  return objects(said) ? !objects(await ask(text)) : control.text === said.text;
}

/** Asks about a text as it is, and then as it is understood, if it has strings whose escapes could hide something. */
export async function askAsUnderstood(ask: Ask, text: string): Promise<Said> {
  const first = await ask(text);
  if (objects(first)) return first;
  const breaksJson = first && !first.text.includes(text) && isJsonText(text) && !isJsonText(first.text);
  const mended = breaksJson ? await keepingJson(ask, text) : undefined;
  if (mended) return mended;
  if (understood(text).text === text) return first;

  const second = await askUnfolded(ask, text);
  if (!second || (await wantsJson(ask, text, second))) return first;
  if (!first || objects(second)) return second;
  // Both forms were changed. If they were changed alike, the check must not be applied to its own work.
  const own = understood(first.text);
  if (second.text === first.text || second.text === own.fold(own.text)) return first;
  return (await askUnfolded(ask, first.text)) ?? first;
}

/**
 * Asks about a text that comes with the main one, such as a file. A check may want something of every text, such as an
 * order number, so one that objects is asked again with `beside`, which it has passed, in front. What a check only adds,
 * such as a footer, is meant for the main text.
 */
export async function askAside(ask: Ask, text: string, beside = ''): Promise<Said> {
  let said = await askAsUnderstood(ask, text);
  if (objects(said) && beside !== '') {
    const front = `${beside}\n\n`;
    const again = await askAsUnderstood(ask, front + text);
    if (!again || (!objects(again) && again.text.includes(text))) return undefined;
    if (!objects(again) && again.text.startsWith(front)) said = { ...again, text: again.text.slice(front.length) };
  }
  return said?.verdict === 'replace' && said.text.includes(text) ? undefined : said;
}
