import { CompleteAsyncError, Context } from '@temporalio/activity';
import { unfenced, type Guard } from '../src/session/protocol/activity-inputs.js';
import type { SegmentOwner } from '../src/session/log/segment-links.js';
import type { Publication } from '../src/session/log/publication.js';
import { attempt } from './attempt.js';
import { checkChild } from './check-child.js';
import { checkResult } from './check-result.js';
import { compact } from './compact.js';
import { decideInDelegate, type DelegateDecision } from './decide-in-delegate.js';
import { deliver } from './deliver.js';
import { findHome, leaveHome, offeringHome, type Offering } from './find-home.js';
import type { Host } from './host.js';
import { findReceipts, isOwnerGone, keepSegments, seal, sealReceipts } from './housekeeping.js';
import { infer } from './infer.js';
import { misfitOf, probe, restore } from './restore.js';
import { runTool } from './run-tool.js';
import { timed } from './timing.js';
import { readTask, screenCall } from './tools.js';
import { waitResult } from './wait-result.js';
import { setUp } from './workspace.js';

type Hosted<F> = F extends (host: Host, input: infer Input) => infer Output ? (input: Input) => Output : never;

/** The names are written to history. */
export interface Activities {
  restore: Hosted<typeof restore>;
  probe: Hosted<typeof probe>;
  misfitOf: Hosted<typeof misfitOf>;
  setUp: Hosted<typeof setUp>;
  findHome: Hosted<typeof findHome>;
  leaveHome: Hosted<typeof leaveHome>;
  infer: Offering<Hosted<typeof infer>>;
  compact: Hosted<typeof compact>;
  screenCall: Hosted<typeof screenCall>;
  runTool: Hosted<typeof runTool>;
  checkResult: Hosted<typeof checkResult>;
  waitResult: Hosted<typeof waitResult>;
  readTask: Hosted<typeof readTask>;
  deliver: Hosted<typeof deliver>;
  decideInDelegate: typeof decideInDelegate;
  seal: Hosted<typeof seal>;
  keepSegments: Hosted<typeof keepSegments>;
  sealReceipts: Hosted<typeof sealReceipts>;
  findReceipts: Hosted<typeof findReceipts>;
  checkChild: Hosted<typeof checkChild>;
  /** The name under which a legacy run schedules `checkChild`. */
  checkDelegate: Hosted<typeof checkChild>;
  /** Stands in for a detached attempt, whose own worker sends its heartbeats. */
  attend: (input: undefined) => Promise<never>;
  /** A local activity. Its marker puts its input in history. */
  publish: (publication: Publication) => Promise<Publication>;
  isOwnerGone: typeof isOwnerGone;
}

export function createActivities(host: Host): Activities {
  type Work<Input, Output> = (host: Host, input: Input) => Promise<Output>;
  /** A model call sends heartbeats of its own, with its progress. All other work gets empty ones. */
  const beating =
    <Input extends { nonce: string }, Output>(work: Work<Input, Output>) =>
    (input: Input): Promise<Output> => {
      const context = Context.current();
      return host.nudges.beating(
        input.nonce,
        () => {
          context.heartbeat();
        },
        () => work(host, input),
      );
    };
  const guarded = <Input extends Guard, Output>(work: (input: Input) => Promise<Output>): typeof work =>
    attempt((input) => work(unfenced(input)));
  return {
    restore: guarded(beating(restore)),
    probe: guarded(beating(probe)),
    misfitOf: guarded(beating(misfitOf)),
    setUp: guarded(beating(setUp)),
    findHome: guarded(beating(findHome)),
    leaveHome: attempt(beating(leaveHome)),
    infer: guarded(offeringHome(host, timed(infer.bind(null, host)))),
    compact: guarded(timed(compact.bind(null, host))),
    screenCall: guarded(beating(screenCall)),
    runTool: guarded(timed(beating(runTool))),
    checkResult: guarded(beating(checkResult)),
    waitResult: guarded(beating(waitResult)),
    readTask: guarded(beating(readTask)),
    deliver: attempt(beating(deliver)),
    decideInDelegate: attempt(beating((_, input: DelegateDecision) => decideInDelegate(input))),
    seal: attempt(beating(seal)),
    keepSegments: attempt(beating(keepSegments)),
    sealReceipts: attempt(beating(sealReceipts)),
    findReceipts: attempt(beating(findReceipts)),
    checkChild: attempt(beating(checkChild)),
    checkDelegate: attempt(beating(checkChild)),
    attend: () => Promise.reject(new CompleteAsyncError()),
    publish: (publication) => Promise.resolve(publication),
    isOwnerGone: attempt(beating((_, owner: SegmentOwner) => isOwnerGone(owner))),
  };
}
