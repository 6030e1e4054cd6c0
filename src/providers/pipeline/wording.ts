/**
 * Reads what an error's text is about. Providers share no codes for this, and each words it differently, so every rule
 * here looks for a subject and a complaint, and none for a whole sentence.
 */

const anyOf = (...patterns: RegExp[]): RegExp => new RegExp(patterns.map(({ source }) => source).join('|'), 'i');

/** Turns identifiers into words, so that one rule reads both `context_length_exceeded` and a sentence. */
function toWords(text: string): string {
  return text
    .replace(/\b\w*GenerateContent\w*/g, '')
    .replace(/([a-z])([A-Z])/g, '$1 $2')
    .replaceAll('_', ' ')
    .replace(/[`"]/g, '');
}

/** Splits a text so that a name such as `openai/gpt-4.1` is one piece. */
const NAMES = /(\w+(?:[./:@-]\w+)*)/;

const PROMPT = '(prompt|inputs?|messages?|request|conversation|history|sequence)';
const PROMPT_SIZE = anyOf(
  /context (window|length|size|limit|overflow)|model (token|length)|too many tokens|too (long|large).{0,80}\d tokens/,
  new RegExp(`\\b${PROMPT} (\\w+ ){0,5}(tokens?|length)\\b`), // "prompt token count of 9 exceeds"
  new RegExp(`\\b(tokens?|length) (\\w+ ){0,3}${PROMPT}\\b`), // "the total length of all messages"
  /\b(prompt|inputs?|messages?|conversation|history|context) (\w+ )?too (long|large|big)/,
);
const EXCESS = anyOf(
  /exceed|overflow|too (long|large|big|many)|(greater|longer|larger|more) than|\b(max|maximum|limit|range|reduce)\b/,
  /must (be|have) (<|less|fewer|at most)/,
);
const OUTPUT_LIMIT = /max_?(new_?|output_?|completion_?)?tokens|budget_?tokens|\boutput tokens/gi;
const RATE = /rate.?limit|\bper.(second|min|hour|day)|\b[TR]P[MD]\b|throttl|please wait/i;

/** True if the text says that the prompt is larger than the model can take. */
export function saysOverflow(text: string): boolean {
  const withoutLimit = text.replace(OUTPUT_LIMIT, 'output');
  const words = toWords(withoutLimit);
  // "max_tokens must be less than the context window" is about a setting, unless it counts the prompt too.
  if (withoutLimit !== text && !/\b(prompt|inputs?|messages?)\b/i.test(words)) return false;
  return PROMPT_SIZE.test(words) && EXCESS.test(words) && !RATE.test(words);
}

const SIZE_COMPLAINT = /too (long|large|big|many)|\b(size|length|bytes)\b.{0,40}exceed|tokens.{0,40}got -\d/i;

/** True if the text complains that something is too large, or that no room is left for the answer, whatever it blames. */
export const saysTooLarge = (text: string): boolean => SIZE_COMPLAINT.test(toWords(text));

const MONEY = '\\b(balance|credits?|funds)\\b';
const SPENT = anyOf(
  new RegExp(`\\b(insufficient|enough|out of|no|used all) (\\w+ ){0,2}${MONEY}`),
  new RegExp(`${MONEY} (\\w+ ){0,2}(low|insufficient|exhausted|depleted|exceeded|used up)`),
  /insufficient quota|exceeded current quota|billing error|(?<!token |context )budget (has been )?exceeded/,
  /(spend|spending|billing hard|(monthly|organization|api) usage) (limit|cap)/,
  /recharge|\btop.up\b|arrear|overdue|account.{0,100}(suspended|deactivated|not active)|余额不足|欠费/,
);

const REFILLS = /\bper.(second|min)|(try again|retry) (in|after) \d+(\.\d+)? ?(ms|s|sec|seconds?)\b/i;

/** True if the text says that the account has run out of money. A quota that refills within minutes does not count. */
export const saysSpent = (text: string): boolean => SPENT.test(toWords(text)) && !REFILLS.test(toWords(text));

const MODEL = 'model( (name|id|identifier|version))?:?( model)?';
const MODEL_GONE = anyOf(
  new RegExp(
    `\\b(invalid|unknown|unsupported|no such|not a valid|not have access to( the)?) ${MODEL}(?![ .]?(param|option|output|input))\\b`,
  ),
  new RegExp(
    `\\b${MODEL} ((is|was|has|been|does|now) )*` +
      '(not (be )?(found|exist)|invalid|no longer (available|supported|exists)|decommissioned|deprecated|retired|discontinued|removed|shut down|reached .{0,20}life)',
  ),
  /non.serverless model|模型不存在/,
);

/** True if the text says that the model itself is unknown or withdrawn, and not that it lacks some feature. */
export function saysModelGone(text: string, modelName: string): boolean {
  const pieces = text.split(NAMES).map((piece) => (piece.replace(/^models\//, '') === modelName ? 'model' : piece));
  return MODEL_GONE.test(toWords(pieces.join('')).replaceAll("'", ''));
}

const BREAKS_RULE = anyOf(
  /(cannot|can't) (use|specify|be (used|combined))|mutually exclusive|requires --\w/,
  /not supported|unsupported|does not support|\bmust (be|have|contain|alternate)|is required/,
);

/** True if the text says that the request breaks a rule. llama.cpp and some gateways answer that with a 500. */
export const saysInvalid = (text: string): boolean => BREAKS_RULE.test(text) && !/temporar|try again|retry/i.test(text);

const ABOUT_REPLAY = anyOf(
  /encrypted_(content|index)|of type 'reasoning'|required 'reasoning' item/, // OpenAI
  /invalid .?signature|bound to a different conversation|thinking.? blocks?/, // Anthropic
  /thought.?signature/, // Google
  // The work of the provider's own tools
  /\b(container|caller|citations?\b|programmatic|compaction.? block|srvtoolu_)|(server|mcp)_tool_use|\w_tool_result/,
);

/** True if the text objects to something that the provider itself produced and was sent back. */
export const saysStaleReplay = (text: string): boolean => ABOUT_REPLAY.test(text);

/** These outrank any mention of content, as in "the property 'file' of tools[0]" or "messages[0].role". */
const CLEARLY_SETTINGS = anyOf(
  /api.?key|credential|quota|billing|usage limits|location is not supported|\bheaders?\b/,
  /(invalid|unknown|unsupported|no such|not a valid) model|model.{0,80}(not found|not exist|decommissioned|deprecated)/,
  /\bmodel (name|id|identifier|code)\b|\borganization\b.{0,40}verif|模型|\b(tool )?(calls?|use)(\[\d+\])?.ids?\b/,
  /schema|response (format|mime)|\btools[.[]\d|function declarations|hosted tool|cache control|safety (settings|identifier)/,
  /\broles?\b|\b(system|developer) (message|prompt|instruction)|reasoning content|prefill/,
);
const CONTENT = anyOf(
  /\b(messages|contents|input)[.[,]\d|\bcontent\b(?!-)|invalid prompt/,
  /\b(image|file|pdf|document|attachment|mime|media|audio|video|vision|multimodal)s?\b|base64|utf.?8|surrogate|special token/,
  /flagged|moderation|\b(safety|unsafe|inappropriate|sensitive|harmful|prohibited)\b|usage polic/,
);
const SETTINGS = anyOf(
  /(unknown|unsupported|unrecognized|unexpected) (parameter|request argument|field|name|value)|extra inputs/,
  /effort|temperature|top [pk]\b|max (output |completion )?tokens|stop sequences|thinking|stream options/,
  /\btools\b|tool choice|grammar|(output|generation) config/,
);

/** Says which part of the request the text objects to, or nothing if it does not tell. */
export function subjectOf(text: string, modelName: string): 'content' | 'settings' | undefined {
  // A model's name may hold a word such as "image", which is then no evidence about content.
  const pieces = text.split(NAMES);
  const others = pieces.filter((piece) => piece !== modelName);
  const words = toWords(others.join(''));
  if (CLEARLY_SETTINGS.test(words)) return 'settings';
  if (CONTENT.test(words)) return 'content';
  return SETTINGS.test(words) || others.length < pieces.length ? 'settings' : undefined;
}
