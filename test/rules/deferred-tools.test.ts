import type { Entry } from '../../src/session/log/entries.js';
import { nextAction, type Action } from '../../src/session/rules/next-action.js';
import { fold } from '../../src/session/state/apply.js';
import type { Pin } from '../../src/session/state/pin.js';
import { DEFAULT_TOOL_SETTINGS, type Settings } from '../../src/session/state/settings.js';
import { initialState } from '../../src/session/state/state.js';

const base = { model: null, system: '', tools: [] };
const pin: Pin = {
  fingerprints: { definition: 'd', restore: 'r' },
  manifest: {
    version: 1,
    loop: 'shop',
    initialMode: null,
    base,
    modes: [{ ...base, name: 'quiet' }],
    tools: [],
    output: null,
    delegates: [],
    revision: null,
  },
  runtime: null,
  foundTools: [],
  deferred: [{ approval: 'never', retry: 'at_most_once', modes: [null], tools: [['browse', 'a', 'b']] }],
};
const settings: Settings = {
  limits: { steps: 9, calls: 9, parallel: 9, attempts: 1, delegates: 0, depth: 0 },
  tools: [],
  deferred: [{ ...DEFAULT_TOOL_SETTINGS, fromFactory: true, names: ['browse'] }],
};

function actionAfter(entry: Entry): Action {
  const state = initialState({ loop: 'shop', nonce: 'n' });
  fold(state, { type: 'pinned', pin, mode: null }, 0);
  fold(state, { type: 'exchange', id: 'm' }, 0);
  fold(state, { fact: 'settings', settings, restored: true }, 0);
  fold(state, entry, 0);
  return nextAction(state, new Map(), new Set());
}

function callIn(mode: string | null): Entry {
  const calls = [{ id: 'c', name: 'browse', arguments: '{}' }];
  return { type: 'turn', mode, stop: 'tool_calls', text: '', calls, replay: {}, signatures: ['s'], key: 'k' };
}

test('a deferred tool runs, but only in a mode that has it', () => {
  expect(actionAfter(callIn(null))).toEqual({ kind: 'run', call: 0 });
  expect(actionAfter(callIn('quiet'))).toMatchObject({ entries: [{ type: 'result', status: 'failed' }] });
});

test('the note of a lost instance names its deferred tools', () => {
  expect(actionAfter({ type: 'instance_lost' })).toMatchObject({
    entries: [{ type: 'note', text: expect.stringContaining('The tools browse have been started afresh') }],
  });
});
