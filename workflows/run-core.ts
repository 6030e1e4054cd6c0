import type { ActivityOptions } from '@temporalio/workflow';
import type { Activities } from '../activities/index.js';
import type { Happening } from '../src/session/state/apply.js';
import type { SessionState } from '../src/session/state/state.js';
import type { ActivityInput, ActivityOutput } from './activities.js';

/** What the parts of a `Run` may ask of it. */
export interface RunCore {
  readonly state: SessionState;
  changes: number;
  log(happenings: readonly Happening[]): void;
  errand(confirmed: Promise<unknown>): void;
  activity<Name extends keyof Activities>(
    name: Name,
    input: ActivityInput<Name>,
    options: ActivityOptions,
  ): Promise<ActivityOutput<Name>>;
}
