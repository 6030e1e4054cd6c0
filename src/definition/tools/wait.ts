import type { Duration } from '@temporalio/common';
import { z } from 'zod';
import { byteLength, errorText, jsonBytes } from '../../messages/text.js';
import { tagOf, toJson } from '../../messages/to-json.js';

import { parseInput } from '../../session/errors.js';
import type { WaitRequest } from '../../session/log/wait-entries.js';
import { attemptCount, durationMs, label, LONGEST_DURATION_MS, prose } from '../fields.js';
import { hasKind, KIND, type Marked } from '../mark.js';

interface WorkflowOptions {
  /** The workflow's or the activity's name, as its worker registers it. */
  readonly type: string;
  readonly taskQueue: string;
  /** JSON of at most 64 KB. Default: none. */
  readonly args?: readonly unknown[];
}

interface ActivityOptions extends WorkflowOptions {
  /** How long one attempt may take. */
  readonly timeout?: Duration;
  /** Default: 1. Raise it only for an activity that is safe to repeat. */
  readonly attempts?: number;
}

/** Says what to wait for: exactly one of `time`, `event`, `question`, `workflow` and `activity`. */
export type WaitOptions = (
  | { /** A moment, or a duration from now. */ readonly time: Date | Duration }
  | { /** The name that `notify` will give. */ readonly event: string }
  | {
      /** What to ask a person, who replies with `answer`. */ readonly question: string;
      readonly choices?: readonly string[];
    }
  | { readonly workflow: WorkflowOptions }
  | { readonly activity: ActivityOptions }
) & {
  /** Ends the wait if nothing has come by then. Default: no limit. */
  readonly timeout?: Duration;
  /** JSON of at most 64 KB, which `onWake` gets back. */
  readonly data?: unknown;
  /** The model gets this text as the call's result at once, and the wait's outcome starts an exchange later. */
  readonly background?: string;
};

/** What `waitFor` returns. It has an effect only as the return value of a tool's `run` or `onWake`. */
export interface Wait extends Marked<'wait'> {
  /** @internal */
  readonly options: unknown;
  /** @internal */
  readonly toJSON: () => never;
}

export type { Wake } from '../../session/log/wait-entries.js';

const KINDS = ['time', 'event', 'question', 'workflow', 'activity'] as const;
const KB = 1024;

const shortText = prose
  .refine((text) => /\S/.test(text), 'must not be blank')
  .refine((text) => byteLength(text) <= 4 * KB, 'must be at most 4 KB');

const json = z.unknown().transform((value, context) => {
  try {
    const converted = toJson(value);
    if (jsonBytes(converted) <= 64 * KB) return converted;
    context.addIssue('must be at most 64 KB as JSON');
  } catch (error) {
    context.addIssue(errorText(error));
  }
  return z.NEVER;
});

const time = z.unknown().transform((value, context) => {
  if (tagOf(value) === 'Date' && Number(value) <= Date.now() + LONGEST_DURATION_MS) return { at: Number(value) };
  const afterMs = durationMs.safeParse(value).data;
  if (afterMs !== undefined) return { afterMs };
  context.addIssue("expected a valid Date, or a duration above zero such as '3 days', within ten years");
  return z.NEVER;
});

const workflow = z.strictObject({
  type: label,
  taskQueue: label,
  args: json.refine(Array.isArray, 'expected an array').default([]),
});

const activity = workflow
  .extend({ timeout: durationMs.optional(), attempts: attemptCount.optional() })
  .transform(({ timeout, ...fields }) => ({ ...fields, timeoutMs: timeout }));

const waitFields = z
  .strictObject({
    time,
    event: label,
    question: shortText,
    choices: z.array(label).min(1).max(32),
    workflow,
    activity,
    timeout: durationMs,
    data: json,
    background: shortText,
  })
  .partial()
  .refine((wait) => KINDS.filter((kind) => wait[kind] !== undefined).length === 1, {
    error: `give exactly one of ${KINDS.join(', ')}`,
  })
  .refine((wait) => wait.choices === undefined || wait.question !== undefined, {
    path: ['choices'],
    error: 'needs a question',
  });

/**
 * Return this from a tool to keep its call open, with no worker busy, until a time, an event, a person's answer, or the
 * end of a Temporal workflow or activity. Bad options make it a failed call that names the field.
 */
export function waitFor(options: WaitOptions): Wait {
  const toJSON = (): never => {
    throw new Error('It holds a wait. A tool must return the value of waitFor by itself, one at a time.');
  };
  return Object.freeze({ [KIND]: 'wait' as const, options, toJSON });
}

export function isWait(value: unknown): value is Wait {
  return hasKind(value, 'wait');
}

/** Throws `invalid_input`, naming each bad field. */
export function parseWait(value: Wait): WaitRequest {
  const wait = parseInput('waitFor', waitFields, value.options);
  const { time, timeout, ...fields } = wait;
  const kind = KINDS.find((name) => wait[name] !== undefined);
  // The copy has no undefined fields.
  return JSON.parse(JSON.stringify({ kind, ...time, ...fields, timeoutMs: timeout })) as WaitRequest;
}
