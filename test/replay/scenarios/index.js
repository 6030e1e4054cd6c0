import * as calls from './calls.js';
import * as delegates from './delegates.js';
import * as deliveries from './deliveries.js';
import * as drift from './drift.js';
import * as floods from './floods.js';
import * as models from './models.js';
import * as people from './people.js';
import * as policy from './policy.js';
import * as refusals from './refusals.js';
import { STATE_SCENARIOS } from './states.js';
import * as storage from './storage.js';
import * as takeovers from './takeovers.js';
import * as thresholds from './thresholds.js';
import * as waits from './waits.js';

export const SCENARIOS = {
  ...thresholds,
  ...calls,
  ...delegates,
  ...drift,
  ...models,
  ...refusals,
  ...waits,
  ...people,
  ...policy,
  ...deliveries,
  ...storage,
  ...floods,
  ...takeovers,
  ...STATE_SCENARIOS,
};
