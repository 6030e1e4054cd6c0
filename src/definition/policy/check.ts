import type { Duration } from '@temporalio/common';
import { z } from 'zod';
import type { CheckedAttachment } from '../../context/checked-files.js';
import { CHECK_KINDS, type CheckKind } from '../../session/state/pin.js';
import { callback, durationMs, MODE_NAME, parseDefinition, titled } from '../fields.js';
import { hasKind, KIND, type Marked } from '../mark.js';
import type { UntypedState } from '../loop/state.js';
import type { Needs, RunOptions } from '../tools/tool.js';

/** Names a text that reaches the model or a reader beside a message, a result or an answer. */
export type TextSource =
  | 'attachment'
  | 'attachmentName'
  | 'briefing'
  | 'question'
  | 'choice'
  | 'editedArguments'
  | 'arguments'
  | 'citations'
  | 'reasoning'
  | 'hostedTool';

interface Text {
  readonly text: string;
  /** Absent for the message, the result or the answer itself. Later releases may add sources. */
  readonly source?: TextSource;
}

interface TextWithFiles extends Text {
  /** Absent if there are none. */
  readonly attachments?: readonly CheckedAttachment[];
}

interface Call {
  readonly tool: string;
  /** What the tool's schema made of the arguments. */
  readonly input: unknown;
}

/** What each kind of check sees. */
export interface CheckSubjects {
  /** A message, before the model reads it. */
  readonly message: TextWithFiles;
  /** A call, before it runs. `text` is its input as JSON, with the strings decoded. */
  readonly call: Call & { readonly text: string };
  /** A call's result or error, before it is stored. */
  readonly result: Call & TextWithFiles;
  /** The model's text, before it is stored or streamed. `output` is set if the loop's output schema accepts it. */
  readonly answer: Text & { readonly output?: unknown };
}

/** What each kind of check may return, besides nothing, which is a pass. */
interface CheckVerdicts {
  readonly message: { readonly refuse: string } | { readonly replace: string };
  readonly call: { readonly refuse: string } | { readonly ask: string };
  readonly result: { readonly refuse: string } | { readonly replace: string };
  readonly answer: { readonly refuse: string } | { readonly replace: string } | { readonly retry: string };
}

/** A check is told what a tool is told, but it cannot change the state. */
export type CheckRunOptions<Context = unknown, State = UntypedState> = Omit<
  RunOptions<Context, State>,
  'memory' | 'modeFacts' | 'setState' | 'workspace' | 'attachments'
>;

// eslint-disable-next-line @typescript-eslint/no-invalid-void-type -- a check that only throws returns nothing
type Returned<On extends CheckKind> = CheckVerdicts[On] | null | undefined | void;

export interface CheckOptions<On extends CheckKind, Context = unknown, State = UntypedState> {
  /** Names the check in the manifest, in drift and in the log. */
  readonly name: string;
  readonly on: On;
  /** May run more than once for one subject. If it throws, or returns what it may not, that is a refusal. */
  readonly run: (
    subject: CheckSubjects[On],
    options: CheckRunOptions<Context, State>,
  ) => Returned<NoInfer<On>> | Promise<Returned<NoInfer<On>>>;
  /** A check that takes longer has refused. Default: 30 s; at most 10 min. */
  readonly timeout?: Duration;
}

export interface Check<Context = unknown, State = UntypedState> extends Marked<'check'>, Needs<Context, State> {
  readonly name: string;
  readonly on: CheckKind;
  /** @internal */
  readonly run: (subject: CheckSubjects[CheckKind], options: CheckRunOptions) => unknown;
  /** @internal */
  readonly timeoutMs: number;
}

const USUAL_TIMEOUT_MS = 30_000;
const LONGEST_TIMEOUT_MS = 600_000;

const checkFields = z.strictObject({
  name: z.string().regex(MODE_NAME, `a check's name must match ${MODE_NAME.source}`),
  on: z.enum(CHECK_KINDS),
  run: callback<Check['run']>(),
  timeout: durationMs.pipe(z.number().max(LONGEST_TIMEOUT_MS, 'must be at most 10 min')).default(USUAL_TIMEOUT_MS),
});

export const anyCheck = z.custom<Check>((value) => hasKind(value, 'check'), 'expected the result of defineCheck');

/** Defines a rule that the model cannot talk its way past. Throws one `invalid_definition` that names each bad field. */
export function defineCheck<On extends CheckKind, Context = unknown, State = UntypedState>(
  options: CheckOptions<On, Context, State>,
): Check<Context, State> {
  const { timeout, ...fields } = parseDefinition(titled('check', options), checkFields, options);
  return Object.freeze({ [KIND]: 'check' as const, ...fields, timeoutMs: timeout });
}
