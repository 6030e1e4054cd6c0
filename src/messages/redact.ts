const REDACTED = '[redacted]';

/** Words that follow "Bearer" in a sentence, such as "Bearer authentication" and "Bearer Securities". */
const AFTER_BEARER =
  /(?:[A-Z][a-z]+|(?:token|auth|credential|required|missing|invalid|expired)[a-z_-]*)\.?(?![\w.~+/=-])/;

/** Text of these shapes is a credential, whatever it holds. */
const CREDENTIAL_SHAPES = [
  /\bAIza[\w-]{30,}/g,
  /\b(?:gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}|xox[abprs]-\d[\w-]{10,}|A[KS]IA[A-Z0-9]{16}\b)/g,
  /(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*/g,
  new RegExp(`(?<=\\bBearer\\s)(?!${AFTER_BEARER.source})[\\w.~+/=-]{8,}`, 'g'),
  /(?<=[?&](?:api[-_]?key|key|token|access_token)=)[^&\s"']+/gi,
  /(?<=:\/\/)[^/\s:@]+:[^/\s@]+(?=@)/g,
];

/** Keys start with these prefixes, but so do names such as `sk-SK.json`, `org-Northwind` and `pk_OrderLines`. */
const PREFIXED = /\b(?:sk|pk|rk|gsk|xai|org)[-_]([\w*.-]{7,}[\w*-])/g;
/** Few names start like this, and a gateway's keys may be short. A locale, such as `sk-SK`, is one of the few. */
const KEY_PREFIX = /^(?:sk-(?![A-Z]{2}\b|[A-Z]{2}_)|[rs]k_(?:live|test)_)/;
const FILE_EXTENSION = /\.[a-z][a-z\d]{1,9}$/;
const UUID = /[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}/i;
/** A word with a year, or a date. */
const DATED = /^(?:[A-Za-z]+(?:19|20)\d\d|(?:19|20)\d\d[01]\d[0-3]\d)$/;

/** True if a run of letters and digits does not split into words and a number or two. */
function looksRandom(run: string): boolean {
  const pieces = run.match(/[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+/g) ?? [];
  const numbers = pieces.filter((piece) => /\d/.test(piece));
  return (
    pieces.length * (run.length < 40 ? 3.5 : 4) > run.length ||
    numbers.length >= 3 ||
    pieces.some((piece) => piece.length >= 22)
  );
}

/** A key has a long random part, or a masked one. After a prefix that few names have, a shorter one is enough. */
function isKey(whole: string, body: string): boolean {
  const runs = body.split(/[-_.*]+/);
  if (body.includes('***') || runs.some((run) => run.length >= 20 && looksRandom(run))) return true;
  if (!KEY_PREFIX.test(whole) || FILE_EXTENSION.test(body)) return false;
  const isScrambled = (run: string): boolean =>
    (run.length >= 8 && /\d|[A-Z]{8}/.test(run) && !DATED.test(run)) ||
    (run.length >= 5 && /[a-z\d][A-Z]/.test(run) && looksRandom(run));
  return UUID.test(body) || runs.some(isScrambled);
}

/** Removes the given secrets, and whatever has the shape of a common credential. */
export function redact(text: string, secrets: readonly string[] = []): string {
  return [...secrets.filter((secret) => secret !== ''), ...CREDENTIAL_SHAPES]
    .reduce<string>((rest, secret) => rest.replaceAll(secret, REDACTED), text)
    .replace(PREFIXED, (whole, body: string) => (isKey(whole, body) ? REDACTED : whole));
}
