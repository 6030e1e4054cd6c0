import { LRUCache } from 'lru-cache';
import type { ConversationItem } from '../context/conversation.js';
import { fitted, hasAttachments, withRecallHints, type Fitting, type Measures, type Opened } from '../context/fit.js';
import { hasRecall } from '../context/recall-notes.js';
import { dataOf } from '../files/attachments.js';
import { LostObjectError } from '../files/errors.js';
import { measure } from '../files/measures.js';
import type { SessionFiles } from '../files/temporal.js';
import type { Identified } from '../messages/attachments.js';
import { DEFAULT_CONTEXT_TOKENS, type InferenceClient, type InferenceRequest } from '../messages/inference.js';
import { limitsByProvider } from '../messages/request-limits.js';
import { jsonBytes } from '../messages/text.js';
import type { Past } from './past.js';
import { offsetOfId } from '../context/attachment-ids.js';
import type { Loss } from '../session/log/entries.js';

/** Where the bytes of a context's attachments are. A context that was never logged has them all in its parts. */
export interface Shelf {
  readonly nonce: string;
  readonly files: SessionFiles;
  readonly past: Past;
  readonly onLoss?: (loss: Loss) => void;
}

/** So that a PDF is parsed once, and not for each request. */
const measured = new LRUCache<string, Measures>({ max: 10_000 });

function keyOf({ id, size, file }: Identified, { nonce }: Shelf): string {
  return [nonce, id, size, file?.digest].join('/');
}

/** Reads an attachment for a request. It rejects if the store fails, since the attachment is then not lost. */
async function openForRequest(given: Identified, shelf?: Shelf): Promise<Opened> {
  const part = given.again ? await shelf?.past.withBytes(given.id) : given;
  if (!part) return { gone: 'it is no longer there' };
  try {
    const data = shelf ? await dataOf(part, shelf.files) : (part.data ?? '');
    const key = shelf && keyOf(part, shelf);
    const measures = (key === undefined ? undefined : measured.get(key)) ?? (await measure(part, data));
    if (key !== undefined) measured.set(key, measures);
    return { measures, data };
  } catch (error) {
    if (!(error instanceof LostObjectError)) throw error;
    const from = offsetOfId(part.id);
    shelf?.onLoss?.({ from, to: from + 1, segment: error.object });
    return { gone: 'it is lost: the storage that held it is gone or damaged' };
  }
}

/** Who is asked, and with what beside the context. */
export interface Asked {
  readonly request: Pick<InferenceRequest, 'model' | 'system' | 'tools'>;
  readonly client: () => Promise<InferenceClient>;
  readonly without?: Fitting['without'];
}

/** Gives a context as a request carries it: with the bytes of the attachments that fit, and a note for each other one. */
export async function fitRequest(
  context: readonly ConversationItem[],
  { request: { model, system, tools }, client, without }: Asked,
  shelf?: Shelf,
): Promise<readonly ConversationItem[]> {
  const mayRecall = hasRecall(tools);
  if (!hasAttachments(context)) return mayRecall ? withRecallHints(context) : context;
  return fitted(mayRecall ? withRecallHints(context) : context, {
    limits: (await client()).limits?.(model) ?? limitsByProvider(model),
    contextTokens: model?.capacity?.contextTokens ?? DEFAULT_CONTEXT_TOKENS,
    fixedBytes: jsonBytes([system, tools]),
    hasRecall: mayRecall,
    without,
    measured: (part) => shelf && measured.get(keyOf(part, shelf)),
    open: (part) => openForRequest(part, shelf),
  });
}
