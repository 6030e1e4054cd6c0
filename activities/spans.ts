import {
  context,
  ROOT_CONTEXT,
  SpanKind,
  SpanStatusCode,
  trace,
  TraceFlags,
  type Attributes,
  type Context,
  type Span,
  type SpanContext,
} from '@opentelemetry/api';
import type { Usage } from '../src/messages/values.js';
import type { Origin } from '../src/session/state/state.js';
import { exchangeSpan, type EndedExchange, type TraceRef } from '../src/session/views/trace.js';
import type { SpanIds } from '../src/session/log/entries.js';

// Spans follow OpenTelemetry's conventions for generative AI. They go to the SDK that the application has registered,
// and nowhere if it has none.

const TRACER = 'longloop';
const NO_SPAN = 'ffffffffffffffff';

/** The session and the exchange that a span belongs to. */
export interface SpanOwner {
  readonly origin: Origin;
  readonly sessionId: string;
  /** Absent for work outside an exchange, such as a compaction that an operator asked for. */
  readonly trace?: TraceRef;
}

function spanContext({ traceId, spanId, sampled }: SpanIds): SpanContext {
  return { traceId, spanId, traceFlags: sampled ? TraceFlags.SAMPLED : TraceFlags.NONE, isRemote: true };
}

function below(parent: SpanIds, base: Context): Context {
  return trace.setSpanContext(base, spanContext(parent));
}

function commonAttributes(operation: string, loop: string, sessionId: string): Attributes {
  return { 'gen_ai.operation.name': operation, 'gen_ai.agent.name': loop, 'gen_ai.conversation.id': sessionId };
}

export function usageAttributes(usage: Usage | undefined): Attributes {
  return {
    'gen_ai.usage.input_tokens': usage?.inputTokens,
    'gen_ai.usage.output_tokens': usage?.outputTokens,
    'gen_ai.usage.cache_read.input_tokens': usage?.cacheReadTokens,
    'gen_ai.usage.cache_write.input_tokens': usage?.cacheWriteTokens,
    'gen_ai.usage.reasoning.output_tokens': usage?.thoughtTokens,
    'longloop.usage.cost': usage?.cost,
    'longloop.usage.estimated_tokens': usage?.estimatedTokens,
    'longloop.usage.unpriced_tokens': usage?.unpricedTokens,
    'longloop.usage.unpriced_charges': usage?.unpricedCharges,
  };
}

/** Marks a span as failed. It takes a code and no message, since a message may quote a user. */
export function failSpan(span: Span, code: string): void {
  span.setAttribute('error.type', code).setStatus({ code: SpanStatusCode.ERROR });
}

/** Runs `work` in a span of an exchange. Spans that the work starts, such as a tool's own, nest in it. */
export async function inSpan<T>(
  { origin, sessionId, trace: ref }: SpanOwner,
  operation: 'chat' | 'execute_tool',
  subject: string | undefined,
  work: (span: Span) => Promise<T>,
): Promise<T> {
  const parent = ref ? below(exchangeSpan(origin, ref), context.active()) : context.active();
  const options = {
    kind: operation === 'chat' ? SpanKind.CLIENT : SpanKind.INTERNAL,
    attributes: commonAttributes(operation, origin.loop, sessionId),
  };
  const span = trace.getTracer(TRACER).startSpan(subject ? `${operation} ${subject}` : operation, options, parent);
  try {
    return await context.with(trace.setSpan(parent, span), work, undefined, span);
  } finally {
    span.end();
  }
}

/**
 * Records the span of a whole exchange, which no one process has seen from start to end. Its children have named its id
 * long before, and OpenTelemetry's API cannot choose an id. So we start it below a stand-in, which gives it the trace
 * and the sampling of its children, and then set its id and its parent on the SDK's object.
 */
export function recordExchange(exchange: EndedExchange): void {
  const { loop, sessionId, span: ids, parent, caller, outcome, errorCode, usage } = exchange;
  const options = {
    startTime: new Date(exchange.began),
    links: caller && [{ context: spanContext(caller) }],
    attributes: commonAttributes('invoke_agent', loop, sessionId),
  };
  const above = below(parent ?? { ...ids, spanId: NO_SPAN }, ROOT_CONTEXT);
  const span = trace.getTracer(TRACER).startSpan(`invoke_agent ${loop}`, options, above);
  if (!span.isRecording()) return;
  Reflect.set(span.spanContext(), 'spanId', ids.spanId);
  // The first name is that of version 2 of the SDK, and the second that of version 1.
  if (!parent) for (const field of ['parentSpanContext', 'parentSpanId']) Reflect.set(span, field, undefined);
  span.setAttributes({ 'longloop.outcome': outcome, ...usageAttributes(usage) });
  if (errorCode !== undefined) failSpan(span, errorCode);
  span.end(new Date(exchange.ended));
}
