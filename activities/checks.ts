import { log } from '@temporalio/activity';
import type { CheckSubjects } from '../src/definition/policy/check.js';
import type { Offer } from '../src/definition/loop/offer.js';
import { runChecks, type Checked, type CheckSetting } from '../src/definition/policy/run-checks.js';
import { digestText } from '../src/messages/digest.js';
import { parseArguments } from '../src/messages/parse-json.js';
import { stackFrames } from '../src/messages/text.js';
import type { ToolCall } from '../src/messages/values.js';
import type { Guard } from '../src/session/protocol/activity-inputs.js';
import { refusalOf } from '../src/session/rules/check-rules.js';
import { RESULT_WITHHELD } from '../src/session/frozen/texts.js';
import { hasChecks, type CheckKind, type Finding } from '../src/session/state/pin.js';
import { bindingOf, valuesOf, type Host } from './host.js';

/** Runs a loop's checks for one session. */
export class Checks {
  readonly #host: Host;
  readonly #guard: Guard;
  readonly #offer: Offer;

  constructor(host: Host, guard: Guard, offer: Offer) {
    this.#host = host;
    this.#guard = guard;
    this.#offer = offer;
  }

  has(...kinds: CheckKind[]): boolean {
    return hasChecks(this.#offer.pin, ...kinds);
  }

  async run<On extends CheckKind>(
    on: On,
    subject: CheckSubjects[On],
    attempt: Pick<CheckSetting, 'idempotencyKey' | 'signal'>,
    withText?: (text: string) => Promise<CheckSubjects[On]>,
  ): Promise<Checked<CheckSubjects[On]>> {
    if (!this.has(on)) return { subject, findings: [] };
    const binding = await bindingOf(this.#host, this.#guard, this.#offer);
    const state = this.#offer.parseState(await valuesOf(this.#host, this.#guard));
    const onThrow = (check: string, error: unknown): void => {
      log.warn('A check threw, which counts as a refusal', { check, frames: stackFrames(error) });
    };
    return runChecks(this.#offer.checks, on, subject, { ...binding, ...attempt, state, onThrow }, withText);
  }

  /**
   * Like `run`, for a text of the log, which each attempt at a model call meets again. This worker remembers what it has
   * let through, so that a check whose own model is down does not refuse what it passed before.
   */
  async admit<On extends 'message' | 'result'>(
    on: On,
    subject: CheckSubjects[On],
    attempt: Pick<CheckSetting, 'idempotencyKey' | 'signal'>,
  ): Promise<Checked<{ readonly text: string }>> {
    const { admitted } = this.#host;
    const key = [
      this.#guard.nonce,
      this.#guard.fingerprint,
      attempt.idempotencyKey,
      on,
      digestText(subject.text),
    ].join();
    const known = admitted.get(key);
    if (known) return known.findings.length > 0 ? known : { subject, findings: [] };
    const checked = await this.run(on, subject, attempt);
    const { findings, objection } = checked;
    if (!objection) admitted.set(key, { subject: { text: findings.length > 0 ? checked.subject.text : '' }, findings });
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

/** The checks of one attempt at a call. It collects their findings, which then go with the attempt's outcome. */
export class CallChecks {
  readonly findings: Finding[] = [];
  /** What the tool's schema made of the arguments, once it has parsed them. */
  parsed?: { readonly input: unknown };
  readonly #checks: Checks;
  readonly #call: ToolCall;
  readonly #idempotencyKey: string;

  constructor(checks: Checks, call: ToolCall, idempotencyKey: string) {
    this.#checks = checks;
    this.#call = call;
    this.#idempotencyKey = idempotencyKey;
  }

  get checksResults(): boolean {
    return this.#checks.has('result');
  }

  /** Says whether a check refuses the call, or else why a person must be asked. An approval answers each `ask`. */
  async beforeCall(isApproved: boolean, signal: AbortSignal): Promise<{ refusal?: Finding; reason?: string }> {
    const attempt = { idempotencyKey: this.#idempotencyKey, signal };
    const { findings, objection } = await this.#checks.run('call', this.#subject, attempt);
    const asks = isApproved ? [] : findings.filter(({ verdict }) => verdict === 'ask');
    this.findings.push(...asks, ...(objection ? [objection] : []));
    if (objection) return { refusal: objection };
    return asks.length > 0 ? { reason: asks.map(({ reason }) => reason).join('\n') } : {};
  }

  /**
   * Gives the text that may be stored in place of a result's, or undefined if it passes. An interrupt does not stop these
   * checks, since the session still wants the result of a tool that has run.
   */
  async replacementFor(text: string): Promise<string | undefined> {
    if (!this.checksResults) return undefined;
    const attempt = { idempotencyKey: this.#idempotencyKey };
    const { subject, findings, objection } = await this.#checks.run('result', { ...this.#subject, text }, attempt);
    this.findings.push(...findings);
    if (objection) return RESULT_WITHHELD(refusalOf(objection));
    return findings.length > 0 ? subject.text : undefined;
  }

  async checkedText(text: string): Promise<string> {
    return (await this.replacementFor(text)) ?? text;
  }

  /** Adds the findings so far to an outcome. */
  report<Outcome extends object>(outcome: Outcome): Outcome {
    return this.findings.length > 0 ? { ...outcome, checked: [...this.findings] } : outcome;
  }

  get #subject(): CheckSubjects['call'] {
    return { tool: this.#call.name, input: this.parsed ? this.parsed.input : plainInput(this.#call) };
  }
}
