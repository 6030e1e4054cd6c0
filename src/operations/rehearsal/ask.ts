import { setTimeout as sleep } from 'node:timers/promises';
import pTimeout from 'p-timeout';
import { parseResult } from '../../messages/inference-result.js';
import { Meter } from '../../definition/policy/meter.js';
import { InferenceError, withoutForeignReplay, type InferenceResult } from '../../messages/inference.js';
import { errorText, safeText } from '../../messages/text.js';
import type { Progress, Usage } from '../../messages/values.js';
import { forRequest } from '../../context/context.js';
import type { ConversationItem } from '../../context/conversation.js';
import { withLoaded } from '../../context/loaded.js';
import { shortDigest } from '../../session/frozen/ids.js';
import { judge } from './judge.js';
import type { Player } from './player.js';
import type { Take } from './report.js';
import type { Scene } from './scene.js';
import { fitRequest } from '../../store/request-fitting.js';

const ATTEMPTS = 3;
const FIRST_DELAY_MS = 1_000;
const LONGEST_DELAY_MS = 60_000;
const REQUEST_MS = 600_000;
/** How our adapters word a refused key. */
const UNAUTHORIZED = /^The provider answered 40[13]\b/;

export interface Asking {
  readonly scene: Scene;
  readonly context: readonly ConversationItem[];
  readonly signal: AbortSignal;
  /** Is told what each request used, even one that failed or was stopped. */
  readonly onUsage: (usage: Usage) => void;
}

async function request(player: Player, { scene, context, signal, onUsage }: Asking): Promise<InferenceResult> {
  const { model } = player.request;
  const client = (): Promise<Player['client']> => Promise.resolve(player.client);
  const loaded = withLoaded(context, player.request.tools, player.loadable, player.resultBytes);
  const fixed = { ...player.request, tools: loaded.tools };
  const items = await fitRequest(loaded.context, { request: fixed, client }, scene.shelf);
  const messages = model ? withoutForeignReplay(items.map(forRequest), model) : items.map(forRequest);
  const cacheKey = shortDigest(`rehearsal/${scene.session}`);
  const ended = new AbortController();
  const sent = { ...fixed, messages, cacheKey };
  const meter = new Meter(sent);
  let usage: Usage | undefined;
  const onProgress = (progress: Progress): void => {
    meter.add(progress);
  };
  signal.throwIfAborted();
  try {
    const answer = player.client.infer(sent, { signal: ended.signal, onProgress });
    const result = parseResult(await pTimeout(answer, { milliseconds: REQUEST_MS, signal }));
    usage = meter.total(result);
    return { ...result, usage };
  } catch (error) {
    ended.abort();
    usage = meter.soFar;
    throw error;
  } finally {
    if (usage) onUsage(usage);
  }
}

function noTurn(kind: 'rejected' | 'failed', error: unknown): Take {
  return { kind, problem: safeText(errorText(error)), touchesApproval: false, text: '', calls: [] };
}

/** Asks one player for the scene's turn, and classes the answer. It rejects only if the signal aborts. */
export async function ask(player: Player, asking: Asking): Promise<Take> {
  const { scene, signal } = asking;
  for (let attempt = 1; ; attempt += 1) {
    try {
      return await judge(player, scene.recorded, await request(player, asking));
    } catch (error) {
      signal.throwIfAborted();
      const failure = error instanceof InferenceError ? error : new InferenceError('retryable', errorText(error));
      // Spent quota, a bad key and outages say nothing about the build. Nor is a control that is refused a sign of noise.
      const isTelling = player === scene.candidate && !failure.quotaSpent && !UNAUTHORIZED.test(failure.message);
      if (failure.kind !== 'retryable') return noTurn(isTelling ? 'rejected' : 'failed', failure);
      if (attempt === ATTEMPTS) return noTurn('failed', failure);
      await sleep(Math.min(failure.retryAfterMs ?? FIRST_DELAY_MS * attempt, LONGEST_DELAY_MS), undefined, { signal });
    }
  }
}
