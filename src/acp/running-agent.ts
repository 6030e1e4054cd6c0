import { join } from 'node:path';
import type {
  ClientContext,
  PermissionOptionKind,
  RequestPermissionRequest,
  RequestPermissionResponse,
  StopReason,
} from '@agentclientprotocol/sdk';
import {
  AgentError,
  type Agent,
  type AgentResult,
  type Bill,
  type Doings,
  type Launch,
  type News,
} from '../definition/loop/harness.js';
import { canonicalJson } from '../messages/digest.js';
import type { Stop } from '../messages/inference.js';
import { wellFormedJson } from '../messages/text.js';
import type { Progress, ToolCall } from '../messages/values.js';
import { present } from '../session/present.js';
import { NOT_RUN } from '../session/frozen/texts.js';
import { Gateway, type Written } from './gateway/gateway.js';
import type { Rules } from './gateway/policy.js';
import type { Upstream } from './gateway/relay.js';
import { Link } from './link.js';
import { openSession, refusal } from './opening.js';
import type { Program } from './program.js';
import { Recorder, type Reported } from './recorder.js';
import { GATEWAY_URL, SOCKET, spawnAgent, type Recipe } from './sandboxed.js';

/** The agent's updates and its model requests come by different roads, so one may overtake the other by this much. */
const LAG_MS = { unasked: 250, allowed: 2_000 };
const CANCEL_MS = 10_000;
/** A step ends after this many calls, even if the agent has not gone back to its model. */
const MOST_CALLS = 32;
/** The responses that a restarted agent may take to ask again, since it may look around first. */
const TURNS_TO_ASK_AGAIN = 3;
const HARMLESS: readonly string[] = ['read', 'search', 'think', 'plan'];

const STOPS: Readonly<Record<StopReason, Stop>> = {
  end_turn: 'answer',
  cancelled: 'answer',
  max_tokens: 'output_limit',
  max_turn_requests: 'paused',
  refusal: 'refusal',
};

const STILL_RUNNING: AgentResult = {
  status: 'unknown',
  text: 'The call was allowed, and the agent went on without saying how it ended. If it says so later, that is logged as a call of its own.',
};

export interface Setup {
  readonly program: Program;
  readonly recipe: Recipe;
  readonly silenceMs: number;
  /** The recipe has given it the system text. */
  readonly hasSystem: boolean;
  readonly gateway?: { readonly upstream: Upstream; readonly rules: Rules };
  /** Gives the whole input of a call, from what the agent says of it and what its model wrote. */
  readonly inputOf: (call: Reported, written: Written) => unknown;
}

interface Request {
  readonly call: Reported;
  /** Says whether the agent had offered that choice. If not, it is told that the request is cancelled. */
  answer(kind: PermissionOptionKind): boolean;
}

/** Drives one ACP agent a step at a time. */
export class RunningAgent implements Agent {
  readonly #launch: Launch;
  readonly #setup: Setup;
  readonly #link: Link;
  readonly #gateway?: Gateway;
  readonly #recorder: Recorder;
  readonly #requests: Request[] = [];
  #connection?: { readonly agent: ClientContext; readonly sessionId: string };
  /** A prompt stays open for the agent's whole turn, across many steps. An ended one waits for a step to take it. */
  #prompt: 'none' | 'open' | { readonly stop: Stop } | { readonly error: unknown } = 'none';
  #stopped?: Promise<void>;

  constructor(launch: Launch, setup: Setup) {
    const { gateway, silenceMs, inputOf } = setup;
    this.#launch = launch;
    this.#setup = setup;
    this.#link = new Link(silenceMs);
    this.#gateway = gateway && new Gateway(gateway.upstream, gateway.rules, this.#link.changed);
    this.#recorder = new Recorder((call) => inputOf(call, this.#gateway?.written ?? []));
  }

  get hasEnded(): boolean {
    return this.#link.hasEnded;
  }

  get bill(): Bill {
    return this.#gateway?.bill ?? { requests: [], refusals: [] };
  }

  clearBill(): void {
    this.#gateway?.clearBill();
  }

  async open(known: string | undefined): Promise<{ session: string; hasSystem: boolean }> {
    const [launch, gateway, { program, recipe, hasSystem }] = [this.#launch, this.#gateway, this.#setup];
    await gateway?.listen(join(launch.scratch, SOCKET));
    const dialect = this.#setup.gateway?.upstream.dialect;
    const access = gateway &&
      dialect && { [dialect.urlVariable]: GATEWAY_URL + dialect.basePath, [dialect.keyVariables[0]]: gateway.token };
    const agent = this.#link.connect(
      (signal) => spawnAgent(launch, program, { ...recipe, env: { ...access, ...recipe.env } }, !!gateway, signal),
      { onUpdate: this.#recorder.add.bind(this.#recorder), onRequest: this.#onRequest.bind(this) },
    );
    const opened = await openSession(
      this.#link,
      agent,
      { model: launch.model, system: hasSystem ? '' : launch.system, meta: recipe.meta },
      known,
    );
    this.#connection = { agent, sessionId: opened.session };
    return { session: opened.session, hasSystem: hasSystem || opened.hasSystem };
  }

  async step({ text, isUrgent }: News, onProgress: (progress: Progress) => void): Promise<void> {
    this.#link.resume();
    this.#recorder.showTo(onProgress);
    const refused = this.#requests[0]?.call.isLogged ? this.#requests.shift() : undefined;
    refused?.answer('reject_once');
    if (!isUrgent && this.#prompt !== 'none') {
      await this.#work(1);
      // Some agents end their turn at a refusal, without a word.
      if (!refused || this.#prompt === 'open' || this.#recorder.hasText) return;
    }
    await this.#tell(text);
    await this.#work(1);
  }

  async asksAgain(text: string, approved: ToolCall): Promise<boolean> {
    await this.#tell(text);
    await this.#work(TURNS_TO_ASK_AGAIN, Infinity);
    const asked = this.#requests[0]?.call;
    if (
      !asked ||
      this.#recorder.unasked.some(
        (call) => call !== asked && call.status !== 'pending' && !HARMLESS.includes(call.kind),
      )
    )
      return false;
    const contentOf = ({ name, arguments: json }: ToolCall): string | undefined => {
      const given = wellFormedJson(JSON.parse(json) as object);
      return 'input' in given ? canonicalJson([name, given]) : undefined;
    };
    const content = contentOf(approved);
    asked.isLogged = content !== undefined && content === contentOf(this.#recorder.callOf(asked));
    // The request's turn is in the log already. What it said on repeating that would end up in its next answer.
    if (asked.isLogged) this.#recorder.dropProse();
    return asked.isLogged;
  }

  async allow(): Promise<AgentResult> {
    this.#link.resume();
    this.#recorder.showTo(undefined);
    const request = present(this.#requests.shift(), 'request');
    const { call } = request;
    if (!request.answer('allow_once'))
      return { status: 'not_run', text: NOT_RUN('the agent offered no way to allow it only once.') };
    const gateway = this.#gateway;
    gateway?.admit(0);
    // An agent may want all its requests answered before it runs any.
    const isStuck = (): boolean => this.#requests.length > 0 && call.status !== 'in_progress';
    await this.#link.until(() => call.isOver || this.#prompt !== 'open' || gateway?.isHolding === true || isStuck());
    gateway?.hold();
    // Codex then runs the command all the same, without saying so. The next request's wait must not cut it short.
    if (isStuck()) await this.#link.untilQuiet(() => call.isOver, LAG_MS.allowed);
    else await this.#link.until(() => call.isOver, LAG_MS.allowed);
    await this.#link.until(() => !gateway?.isBusy);
    call.isLogged = call.isOver;
    return call.isOver ? call.result : STILL_RUNNING;
  }

  suspend<T>(work: () => Promise<T>): Promise<T> {
    return this.#link.suspend(work);
  }

  hasMoved(): boolean {
    return this.#link.hasMoved();
  }

  take(): Doings {
    const prompt = this.#prompt;
    const stop = typeof prompt === 'object' && 'stop' in prompt ? prompt.stop : undefined;
    if (stop) this.#closePrompt();
    const asking = this.#requests.map(({ call }) => call);
    const [asked] = asking;
    if (asked) asked.isLogged = true;
    return { ...this.#recorder.take(stop !== undefined, asking), request: asked && this.#recorder.callOf(asked), stop };
  }

  stop(): Promise<void> {
    return (this.#stopped ??= this.#link.stop().then(() => this.#gateway?.close()));
  }

  #onRequest({ toolCall, options }: RequestPermissionRequest): Promise<RequestPermissionResponse> {
    return new Promise((resolve) => {
      const answer = (wanted: PermissionOptionKind): boolean => {
        const optionId = options.find(({ kind }) => kind === wanted)?.optionId;
        resolve({ outcome: optionId === undefined ? { outcome: 'cancelled' } : { outcome: 'selected', optionId } });
        return optionId !== undefined;
      };
      if (this.#recorder.isMuted) resolve({ outcome: { outcome: 'cancelled' } });
      else this.#requests.push({ call: this.#recorder.note({ ...toolCall, status: 'pending' }), answer });
      this.#link.changed();
    });
  }

  #closePrompt(): void {
    this.#prompt = 'none';
    this.#dropRequests();
    this.#gateway?.forget();
  }

  /** Nobody has been asked about these, and they have not run, so the log leaves them out. */
  #dropRequests(): void {
    for (const request of this.#requests.splice(0)) {
      request.call.isLogged = true;
      request.answer('reject_once');
    }
  }

  /** Sends a prompt. ACP has no way to add to an open one, so that is cancelled first. */
  async #tell(text: string): Promise<void> {
    const { agent, sessionId } = present(this.#connection, 'session');
    if (this.#prompt === 'open') {
      this.#recorder.isMuted = true;
      this.#dropRequests();
      await agent.notify('session/cancel', { sessionId });
      const hasEnded = (): boolean => this.#prompt !== 'open';
      await this.#link.until(hasEnded, CANCEL_MS);
      if (!hasEnded()) throw new AgentError('The agent did not end its turn when it was told to.');
    }
    this.#closePrompt();
    [this.#prompt, this.#recorder.isMuted] = ['open', false];
    void agent
      .request('session/prompt', { sessionId, prompt: [{ type: 'text', text }] })
      .then(
        ({ stopReason }) => ({ stop: Object.hasOwn(STOPS, stopReason) ? STOPS[stopReason] : 'answer' }),
        (error: unknown) => ({ error }),
      )
      .then((ended) => {
        this.#prompt = ended;
        this.#link.changed();
      });
  }

  /** Lets the agent have this many responses of its model, and waits until it can do no more without us. */
  async #work(turns: number, mostCalls = this.#gateway ? MOST_CALLS : 1): Promise<void> {
    const [link, gateway, recorder] = [this.#link, this.#gateway, this.#recorder];
    const needsUs = (): boolean => this.#prompt !== 'open' || this.#requests.length > 0;
    const over = (): number => recorder.unasked.filter(({ isOver }) => isOver).length;
    const isHeld = (): boolean =>
      gateway !== undefined && (gateway.hasGivenUp || (gateway.isHolding && !gateway.isBusy));
    if (!needsUs()) gateway?.admit(turns);
    await link.until(() => needsUs() || isHeld() || over() >= mostCalls);
    gateway?.hold();
    await link.until(() => !gateway?.isBusy);
    const isReported = (): boolean => over() === recorder.unasked.length && (over() > 0 || !gateway?.expectsCalls);
    await link.until(() => needsUs() || isReported(), LAG_MS.unasked);

    const prompt = this.#prompt;
    // An agent may pass its provider's error off as its answer.
    if (gateway?.failure && (prompt !== 'open' || gateway.hasGivenUp)) link.fail(gateway.failure);
    else if (typeof prompt === 'object' && 'error' in prompt) link.fail(refusal('failed', prompt.error, false));
    await link.until(() => true);
  }
}
