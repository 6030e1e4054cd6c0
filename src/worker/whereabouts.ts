import { createHash } from 'node:crypto';
import type { Payload } from '@temporalio/common';
import { RULES_MARKER } from '../session/frozen/rules.js';
import { SESSION_WORKFLOW } from '../session/protocol/names.js';
import type { HistoryEvent } from '../store/history/events.js';

export function digestOf({ data }: Payload): string {
  return createHash('sha256')
    .update(data ?? '')
    .digest('base64');
}

function payloadsIn(value: unknown): Payload[] {
  if (typeof value !== 'object' || value === null || ArrayBuffer.isView(value)) return [];
  return 'metadata' in value && 'data' in value ? [value as Payload] : Object.values(value).flatMap(payloadsIn);
}

/** Where the payloads of a workflow's history are, by digest. A codec is not told what it is decoding. */
export interface Whereabouts {
  /** In signals that the session can skip. */
  readonly skippable: ReadonlySet<string>;
  /** Anywhere else, so that the workflow cannot go on without them. */
  readonly needed: ReadonlySet<string>;
  readonly isSession: boolean;
}

export function whereaboutsIn(events: readonly HistoryEvent[]): Whereabouts {
  const isSession = events[0]?.workflowExecutionStartedEventAttributes?.workflowType?.name === SESSION_WORKFLOW;
  const namesRules = ({ markerRecordedEventAttributes: marker }: HistoryEvent): boolean =>
    payloadsIn(marker?.details?.['patch-data']).some(({ data }) => Buffer.from(data ?? []).includes(RULES_MARKER));
  // A run that an earlier release began would not record that it had skipped a signal.
  const canSkip = events.some(namesRules) || !events.some((event) => event.workflowTaskCompletedEventAttributes);
  const [skippable, needed] = [new Set<string>(), new Set<string>()];
  for (const event of events) {
    const digests = canSkip && event.workflowExecutionSignaledEventAttributes ? skippable : needed;
    for (const payload of payloadsIn(event)) digests.add(digestOf(payload));
  }
  return { skippable, needed, isSession };
}
