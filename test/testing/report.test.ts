import { describe, expect, test } from '@jest/globals';
import { compare, type Observed } from '../../src/testing/report.js';

const done = { outcome: 'answered', text: 'Done.' } as const;
const CLEAN: Observed = { effects: { pay: 1, log: 2 }, replies: { a: [done] }, unknownOutcomes: [] };
const OTHERWISE = { effects: { check: 1, log: 2 }, replies: { a: [{ ...done, text: 'Unsure.' }] } };

function kinds(run: Partial<Observed>, clean = CLEAN, finished = true): string[] {
  return compare(clean, { ...clean, ...run }, finished).map(({ kind }) => kind);
}

describe('comparing a run with the clean one', () => {
  test('an effect may run as often as it did with no loss', () => {
    expect(kinds({})).toEqual([]);
    expect(kinds({ effects: { pay: 1, log: 3 } })).toEqual(['effect_repeated']);
  });

  test('a missing effect, a new effect and another reply are problems', () => {
    expect(kinds(OTHERWISE)).toEqual(['effects_changed', 'effects_changed', 'reply_changed']);
  });

  test.each([[{}], [{ a: [done, done] }], [{ a: [{ ...done, output: 1 }] }], [{ a: [done], b: [done] }]])(
    'the replies %j differ',
    (replies) => expect(kinds({ replies })).toEqual(['reply_changed']),
  );

  test('an unknown outcome excuses those, but never a repeat', () => {
    expect(kinds({ ...OTHERWISE, unknownOutcomes: ['pay'] })).toEqual([]);
    expect(kinds({ effects: { pay: 2, check: 2 }, unknownOutcomes: ['pay'] })).toEqual([
      'effect_repeated',
      'effect_repeated',
    ]);
  });

  test('an unknown outcome that the clean run had too excuses nothing', () => {
    expect(kinds(OTHERWISE, { ...CLEAN, unknownOutcomes: ['pay'] })).toContain('reply_changed');
  });

  test('of a run that did not finish, only repeats count', () => {
    expect(kinds({ effects: { pay: 2 }, replies: {} }, CLEAN, false)).toEqual(['effect_repeated']);
  });

  test('an effect may have any name', () => {
    expect(kinds({ effects: { ...CLEAN.effects, constructor: 2 } })).toEqual(['effect_repeated']);
  });
});
