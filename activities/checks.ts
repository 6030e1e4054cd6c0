import { log } from '@temporalio/activity';
import { attachmentsIn, withChanges } from '../src/context/checked-files.js';
import type { Check, CheckRunOptions, CheckSubjects, TextSource } from '../src/definition/policy/check.js';
import type { Offer } from '../src/definition/loop/offer.js';
import { runChecks, type Checked } from '../src/definition/policy/run-checks.js';
import { unfolded } from '../src/definition/policy/unfolded.js';
import type { ToolOutput } from '../src/definition/tools/tool-output.js';
import { digestText } from '../src/messages/digest.js';
import { parseArguments } from '../src/messages/parse-json.js';
import { stackFrames } from '../src/messages/text.js';
import { toJson } from '../src/messages/to-json.js';
import type { ToolCall } from '../src/messages/values.js';
import type { Guard } from '../src/session/protocol/activity-inputs.js';
import { refusalOf } from '../src/session/rules/check-rules.js';
import { RESULT_WITHHELD } from '../src/session/frozen/texts.js';
import type { WaitRequest } from '../src/session/log/wait-entries.js';
import { present } from '../src/session/present.js';
import { hasChecks, type CheckKind, type Finding } from '../src/session/state/pin.js';
import { checkContent, together, type Attempt, type CheckedContent, type Runner } from './check-content.js';
import { bindingOf, originOf, valuesOf, viewOf, type Host } from './host.js';
import { describe } from './housekeeping.js';

// Every text on its way to the model or to a reader goes through `Checks.run`. The table in docs/checks.md lists each
// road, and a new one needs a row there.

/** Whose checks they are, and what they are told. It is read only if a check runs. */
type Setting = () => Promise<Omit<CheckRunOptions, 'idempotencyKey' | 'signal'>>;

/** Runs a loop's checks for one session. */
export class Checks {
  readonly #host: Host;
  readonly #guard: Guard;
  readonly #offer: Offer;
  readonly #setting: Setting;
  readonly #list: readonly Check[];

  constructor(host: Host, guard: Guard, offer: Offer, setting?: Setting, list = offer.checks) {
    this.#list = list;
    this.#host = host;
    this.#guard = guard;
    this.#offer = offer;
    this.#setting =
      setting ??
      (async () => ({
        ...(await bindingOf(host, guard, offer)),
        state: offer.parseState(await valuesOf(host, guard)),
      }));
  }

  has(...kinds: CheckKind[]): boolean {
    return hasChecks(this.#offer.pin, ...kinds);
  }

  /** Refuses, in the name of the first check of a kind, what cannot be shown to it. */
  refusal(on: CheckKind, reason: string): CheckedContent {
    const { name: check } = present(
      this.#offer.checks.find((one) => one.on === on),
      'check',
    );
    const objection = { check, on, verdict: 'refuse', reason } as const;
    return { findings: [objection], objection };
  }

  /** True if the loop has a tool or a delegate of this name, in any mode. */
  offers(tool: string): boolean {
    return [...this.#offer.toolSettings, ...this.#offer.delegates].some(({ name }) => name === tool);
  }

  async run<On extends CheckKind>(
    on: On,
    subject: CheckSubjects[On],
    attempt: Attempt,
    withText?: (text: string) => Promise<CheckSubjects[On]>,
  ): Promise<Checked<CheckSubjects[On]>> {
    if (!this.has(on)) return { subject, findings: [] };
    const onThrow = (check: string, error: unknown): void => {
      log.warn('A check threw, which counts as a refusal', { check, frames: stackFrames(error) });
    };
    return runChecks(this.#list, on, subject, { ...(await this.#setting()), ...attempt, onThrow }, withText);
  }

  /** Gives the checks of the sessions above a delegate, nearest first, as far as any of their loops checks calls or results. */
  async above(): Promise<Checks[]> {
    const found: Checks[] = [];
    const isBelowChecks = (loop: string): boolean =>
      (['call', 'result'] as const).some((kind) => this.#host.build.isBelowChecks(kind, loop));
    let origin = await originOf(this.#host, this.#guard.nonce);
    while (origin.parent && isBelowChecks(origin.loop)) {
      const { session: loopId, root: sessionId, loop, fingerprint, runtime = null } = origin.parent;
      const { state } = await viewOf(present(await describe(loopId), 'parent'));
      const { context } = (origin = state.origin);
      const offer = present(
        await this.#host.build.offerFor(loop, fingerprint, runtime, () => context),
        "parent's loop",
      );
      const setting = {
        sessionId,
        loopId,
        context: offer.parseContext(context),
        state: offer.parseState(state.values ?? {}),
      };
      // A check that both loops list must not be applied to its own replacement.
      const list = offer.checks.filter((check) => check.on !== 'result' || !this.#list.includes(check));
      found.push(new Checks(this.#host, this.#guard, offer, () => Promise.resolve(setting), list));
    }
    return found;
  }

  /**
   * Runs `check` on a text of the log, which each attempt at a model call meets again. This worker remembers what it has
   * let through, so that a check whose own model is down does not refuse what it passed before.
   */
  async admit(text: string, attempt: Attempt, check: () => Promise<CheckedContent>): Promise<CheckedContent> {
    const { admitted } = this.#host;
    const key = [this.#guard.nonce, this.#guard.fingerprint, attempt.idempotencyKey, digestText(text)].join();
    const checked = admitted.get(key) ?? (await check());
    if (!checked.objection) admitted.set(key, checked);
    return checked;
  }
}

/** Gives a call's arguments as JSON, or as text if they are not JSON. A check sees this where no schema has parsed them. */
export function plainInput(call: ToolCall): unknown {
  try {
    return parseArguments(call);
  } catch {
    return call.arguments;
  }
}

type Question = Pick<WaitRequest, 'question' | 'choices'>;

/** The checks of one attempt at a call. It collects their findings, which then go with the attempt's outcome. */
export class CallChecks {
  readonly findings: Finding[] = [];
  /** What the tool's schema made of the arguments, once it has parsed them. */
  parsed?: { readonly input: unknown };
  /** The loop's own, and those of each loop above it that has the same tool. Else delegating would be a way past them. */
  readonly #checks: Runner;
  /** A delegate's question is shown in all the sessions above it, so all their checks see it. */
  readonly #ofQuestions: Runner;
  readonly #call: ToolCall;
  readonly #idempotencyKey: string;

  constructor(own: Checks, above: readonly Checks[], call: ToolCall, idempotencyKey: string) {
    this.#checks = together([own, ...above.filter((checks) => checks.offers(call.name))]);
    this.#ofQuestions = together([own, ...above]);
    this.#call = call;
    this.#idempotencyKey = idempotencyKey;
  }

  get checksResults(): boolean {
    return this.#checks.has('result');
  }

  /** Says whether a check refuses the call, or else why a person must be asked. An approval answers each `ask`. */
  async beforeCall(isApproved: boolean, signal: AbortSignal): Promise<{ refusal?: Finding; reason?: string }> {
    const attempt = { idempotencyKey: this.#idempotencyKey, signal };
    const { input } = this.#subject;
    const get = (): string => unfolded(JSON.stringify(toJson(input, { markGaps: true }))).text;
    const subject = Object.defineProperty(this.#subject, 'text', { get }) as CheckSubjects['call'];
    const { findings, objection } = await this.#checks.run('call', subject, attempt);
    const asks = isApproved ? [] : findings.filter(({ verdict }) => verdict === 'ask');
    this.findings.push(...asks, ...(objection ? [objection] : []));
    if (objection) return { refusal: objection };
    const reasons = new Set(asks.map(({ reason }) => reason));
    return reasons.size > 0 ? { reason: [...reasons].join('\n') } : {};
  }

  /**
   * Gives what may be stored of a result. An interrupt does not stop these checks, since the session still wants the
   * result of a tool that has run.
   */
  async checkedOutput(output: ToolOutput): Promise<ToolOutput> {
    const { status, attachments } = output;
    const { text, files } = await this.#check({ text: output.text }, attachments);
    // A file may hold what was taken out of the text, so a replacement stands for the whole result.
    if (text !== undefined) return { status, text, attachments: [] };
    return files ? { ...output, attachments: withChanges(attachmentsIn(attachments), files) } : output;
  }

  /** Gives what may be stored of another text of the call, such as an error. If a check refuses it, that is a note. */
  async checkedText(text: string, source?: TextSource): Promise<string> {
    return (await this.#check({ text, ...(source && { source }) }, [])).text ?? text;
  }

  /** Gives a question and its choices as a person may see them, or the note that takes their place. */
  async checkedQuestion(question: string, choices?: readonly string[]): Promise<Question | { withheld: string }> {
    const shown: string[] = [];
    for (const [index, given] of [question, ...(choices ?? [])].entries()) {
      const source = index === 0 ? 'question' : 'choice';
      const { text = given, objection } = await this.#check({ text: given, source }, [], this.#ofQuestions);
      if (objection) return { withheld: text };
      // A mask can make two choices alike, and the answer must still tell them apart.
      const isAlike = index > 0 && text !== given && (shown.includes(text, 1) || choices?.includes(text));
      shown.push(isAlike ? `${text} (${index})` : text);
    }
    return { question: shown[0] ?? '', ...(choices && { choices: shown.slice(1) }) };
  }

  async #check(
    text: Pick<CheckSubjects['result'], 'text' | 'source'>,
    parts: ToolOutput['attachments'],
    checks = this.#checks,
  ): Promise<CheckedContent> {
    const attempt = { idempotencyKey: this.#idempotencyKey };
    const checked = await checkContent(checks, 'result', { ...this.#subject, ...text }, parts, attempt);
    const { findings, objection } = checked;
    this.findings.push(...findings);
    return objection ? { ...checked, text: RESULT_WITHHELD(refusalOf(objection)) } : checked;
  }

  /** Adds the findings so far to an outcome. */
  report<Outcome extends object>(outcome: Outcome): Outcome {
    return this.findings.length > 0 ? { ...outcome, checked: [...this.findings] } : outcome;
  }

  get #subject(): Pick<CheckSubjects['call'], 'tool' | 'input'> {
    return { tool: this.#call.name, input: this.parsed ? this.parsed.input : plainInput(this.#call) };
  }
}
