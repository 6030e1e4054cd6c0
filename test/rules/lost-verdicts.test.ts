import { expect, test } from '@jest/globals';
import { uncheckedIn } from '../../src/context/unchecked.js';
import { contextOf } from '../../src/context/context.js';
import { Mender } from '../../src/store/mender.js';

const logOf = (...entries: object[]): any[] => entries.map((entry, offset) => ({ offset, time: 0, ...entry }));
const [taken, turn] = [{ type: 'taken' }, { type: 'turn' }];
const loss = { from: 3, to: 4, segment: 'gone' };

test('a message is checked again if its verdict may be lost, however many turns follow', () => {
  const log = logOf(taken, turn, taken, { type: 'note' }, turn, taken, turn);
  expect([...uncheckedIn(log, []).keys()]).toEqual([]);
  expect([...uncheckedIn(log, [loss]).keys()]).toEqual([2]);
});

test('the checks of a long import go on after the last verdict', () => {
  const imported = { type: 'imported' };
  const log = logOf(imported, imported, imported, { type: 'checked', of: 1 });
  expect([...uncheckedIn(log, []).keys()]).toEqual([2]);
});

test('an imported result whose call is lost is withheld if it is under a check', () => {
  const [result] = logOf({ type: 'imported', message: { role: 'tool', callId: 'c1', content: 'Secret' } });
  const read = (isUnderCheck: boolean) => JSON.stringify(contextOf([...new Mender(() => isUnderCheck).add(result)]));
  expect(read(true)).not.toContain('Secret');
  expect(read(false)).toContain('Secret');
});
