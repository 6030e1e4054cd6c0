import type { Usage } from '../../messages/values.js';
import type { Ending, SpanIds } from '../log/entries.js';
import { shortDigest } from '../frozen/ids.js';

// An exchange is one trace. Its ids are derived from the log, so every worker, attempt and run arrives at the same ones
// with nothing to pass between them.

/** Tells an activity which exchange it works for, by the offset at which that was opened or resumed. */
export interface TraceRef {
  readonly exchange: number;
  /** Set if the sender's own trace was not sampled. */
  readonly unsampled?: true;
}

/** How an exchange began. `caller` is the span that was active where its message was sent. */
export interface Opening {
  readonly offset: number;
  readonly time: number;
  readonly caller?: SpanIds;
}

export function traceRefOf(opening: Opening | undefined): TraceRef | undefined {
  return opening && { exchange: opening.offset, ...(opening.caller?.sampled === false && { unsampled: true }) };
}

/** Gives the span of a whole exchange. A delegate's is in the trace of its parent. */
export function exchangeSpan(
  { nonce, parent }: { readonly nonce: string; readonly parent?: { readonly span?: SpanIds } },
  { exchange, unsampled }: TraceRef,
): SpanIds {
  return {
    traceId: parent?.span?.traceId ?? shortDigest(`${nonce}/trace/${exchange}`),
    spanId: shortDigest(`${nonce}/span/${exchange}`).slice(0, 16),
    sampled: parent?.span?.sampled ?? !unsampled,
  };
}

/** What the span of an exchange is made from. It holds no message text. */
export interface EndedExchange extends Pick<Ending, 'outcome'> {
  readonly loop: string;
  readonly sessionId: string;
  readonly span: SpanIds;
  readonly parent?: SpanIds;
  readonly caller?: SpanIds;
  readonly began: number;
  readonly ended: number;
  readonly errorCode?: string;
  readonly usage: Usage;
}

/** How a session has its worker record the span of an exchange. It is silent on replay. */
export type TraceSink = Readonly<{ exchangeEnded: (exchange: EndedExchange) => void }>;
