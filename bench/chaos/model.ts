import { startProvider, type LoopbackProvider, type Reply, type SeenRequest } from '../../test/support/provider.js';
import { at } from '../harness/lists.js';
import { draw, draws, pick } from '../harness/random.js';
import { refOf } from './ledger.js';

const FAILURE_SHARE = 0.2;
const RETRYABLE: Reply[] = [
  { status: 429, retryAfter: 1 },
  { status: 500 },
  { status: 529 },
  { text: 'Let me', end: 'cut' },
  { text: 'Let me', end: 'eof' },
  { text: 'Let me', end: 'error' },
];
/** A 401 is not retried, so it fails the exchange and the caller has to resume it. */
const FAILURES: Reply[] = [...RETRYABLE, ...RETRYABLE, { status: 401 }];

export function answerTo(job: string): string {
  return `Finished ${job}.`;
}

/**
 * A job is the text of a user message, and its plan follows from that text: one or two steps of one to three calls.
 * Each call has a ref of its own, `<job>/<step>.<call>`, which for a delegate is the delegate's job.
 */
function nextTurn({ messages: all, tools }: SeenRequest): Reply {
  // News comes as user text in a tag. That of a late result changes no plan, and that of a background call is only noted.
  const isNews = ({ role, text }: (typeof all)[number]): boolean => role === 'user' && text.startsWith('<');
  const messages = all.filter((message) => !isNews(message) || message.text.includes('in the background'));
  const start = messages.findLastIndex(({ role }) => role === 'user');
  if (isNews(at(messages, start))) return { text: 'Noted.' };
  const job = at(messages, start).text;
  const exchange = messages.slice(start);
  const turn = exchange.findLastIndex(({ role }) => role === 'assistant');
  const calls = turn < 0 ? [] : at(exchange, turn).calls;

  // A careless model, which asks again for a charge that may have been made.
  const inDoubt = calls.filter(
    ({ name }, index) => name === 'charge' && at(exchange, turn + 1 + index).text.includes('Outcome unknown:'),
  );
  if (inDoubt.length > 0) return { calls: inDoubt.map(({ name, arguments: input }) => ({ name, arguments: input })) };

  const step = calls[0] ? parseInt(refOf(calls[0]).slice(job.length + 1)) + 1 : 0;
  if (step >= pick([1, 1, 2], draw(`steps ${job}`))) return { text: answerTo(job).split(/(?= )/), delay: 50 };
  const names = tools.map(({ name }) => name).sort();
  const chances = draws(`calls ${job}/${step}`, pick([1, 1, 2, 3], draw(`width ${job}/${step}`)));
  return {
    text: ['On ', 'it.'],
    delay: 50,
    signed: true,
    calls: chances.map((chance, index) => ({
      name: pick(names, chance),
      arguments: { task: `${job}/${step}.${index}` },
    })),
  };
}

/** An inbox begins to listen, and then only notes what it is sent. */
function inboxTurn({ messages }: SeenRequest): Reply {
  return messages.some(({ role }) => role === 'tool')
    ? { text: 'Noted.' }
    : { calls: [{ name: 'listen', arguments: {} }] };
}

export interface FlakyProvider extends LoopbackProvider {
  readonly failures: () => number;
}

/** Like a real provider, it also refuses a request with an unpaired call or a lost signature. */
export async function startFlakyProvider(seed: string): Promise<FlakyProvider> {
  let failures = 0;
  const provider = await startProvider((request) => {
    const chance = draw(`${seed} request ${request.index}`);
    if (chance >= FAILURE_SHARE) return request.tools[0]?.name === 'listen' ? inboxTurn(request) : nextTurn(request);
    failures += 1;
    return pick(FAILURES, chance / FAILURE_SHARE);
  });
  return { ...provider, failures: () => failures };
}
