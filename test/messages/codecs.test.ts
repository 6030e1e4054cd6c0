import { readFileSync } from 'node:fs';
import { describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import {
  decodeMessage,
  decodeTurn,
  decodeTurnReplay,
  messageToJson,
  turnReplayToJson,
  turnToJson,
} from '../../src/messages/codecs.js';
import type { AssistantTurn, Content, Message, Provider } from '../../src/messages/values.js';

const vectors = JSON.parse(readFileSync(new URL('../vectors/messages.json', import.meta.url), 'utf8'));
const RUNS = { seed: 2, numRuns: 300 };
const stored = (json: unknown): any => JSON.parse(JSON.stringify(json));

describe('vectors', () => {
  const rewritten = (json: unknown) => JSON.stringify(messageToJson(decodeMessage(json)));

  test.each<any>(vectors.unchanged)('unchanged %# is written back as the same text', (json) => {
    expect(rewritten(json)).toBe(JSON.stringify(json));
  });

  test.each<any>(vectors.normalized)('normalized %# is written in full', ({ input, written }) => {
    expect(rewritten(input)).toBe(JSON.stringify(written));
  });

  test.each<any>(vectors.refused)('refused %# fails with a path', (json) => {
    expect(() => decodeMessage(json)).toThrow(/^Not a valid llm_wire\.message\.v1: [\w.]+: /);
  });

  test.each<any>(vectors.replay)('replay %# is written in full', ({ input, written }) => {
    expect(JSON.stringify(turnReplayToJson(decodeTurnReplay(input, '', [])))).toBe(JSON.stringify(written));
  });
});

const text = fc.oneof(fc.string({ unit: 'binary' }), fc.constantFrom('', '\0', '\ud83d', 'null', '__proto__'));
const provider: fc.Arbitrary<Provider> = fc.oneof(
  fc.record({ kind: fc.constantFrom('openai', 'anthropic', 'google') }),
  fc.record({ kind: fc.constant('custom'), name: text }),
);
const call = fc.record(
  { id: text, name: text, arguments: text, providerId: text, providerState: text },
  { requiredKeys: ['id', 'name', 'arguments'] },
);
const turn: fc.Arbitrary<AssistantTurn> = fc.record(
  { provider, text, calls: fc.array(call), responseId: text, providerData: text },
  { requiredKeys: ['text', 'calls'] },
);
const parts = fc.array<Content>(
  fc.oneof(
    fc.record({ type: fc.constant('text'), text }),
    fc.record({ type: fc.constant('imageUrl'), url: text }),
    fc.record({ type: fc.constant('inlineImage'), mimeType: text, data: text }),
    fc.record({ type: fc.constant('inlineFile'), mimeType: text, fileName: text, data: text }),
  ),
);
const message: fc.Arbitrary<Message> = fc.oneof(
  fc.record({ role: fc.constant('system'), text }),
  fc.record({ role: fc.constant('user'), text }),
  fc.record({ role: fc.constant('user'), parts }),
  fc.record({ role: fc.constant('assistant'), turn }),
  fc.record({ role: fc.constant('assistant'), parts }),
  fc.record({ role: fc.constant('tool'), callId: text, content: text }),
);

test('any message survives being stored', () => {
  fc.assert(
    fc.property(message, (value) => void expect(decodeMessage(stored(messageToJson(value)))).toEqual(value)),
    RUNS,
  );
});

test('any turn survives being stored, whole or as replay data beside its text and calls', () => {
  fc.assert(
    fc.property(turn, (value) => {
      expect(decodeTurn(stored(turnToJson(value)))).toEqual(value);
      expect(decodeTurnReplay(stored(turnReplayToJson(value)), value.text, value.calls)).toEqual(value);
    }),
    RUNS,
  );
});

/** Every place in a JSON value where something can be put. */
function places(json: any): [any, string][] {
  if (typeof json !== 'object' || json === null) return [];
  return Object.keys(json).flatMap((key): [any, string][] => [[json, key], ...places(json[key])]);
}

test.each<[string, fc.Arbitrary<unknown>, (json: unknown) => any, (value: any) => unknown]>([
  ['decodeMessage', message.map(messageToJson), decodeMessage, messageToJson],
  ['decodeTurn', turn.map(turnToJson), decodeTurn, turnToJson],
  ['decodeTurnReplay', turn.map(turnReplayToJson), (json) => decodeTurnReplay(json, '', []), turnReplayToJson],
])('%s gives a storable value or its own error, whatever it is fed', (_, valid, decode, encode) => {
  const damaged = fc.tuple(valid, fc.nat(), fc.jsonValue()).map(([json, at, junk]) => {
    const copy = stored(json);
    const [holder, key] = places(copy)[at % places(copy).length]!;
    holder[key] = junk;
    return copy;
  });
  fc.assert(
    fc.property(fc.oneof(damaged, fc.anything()), (json) => {
      let value;
      try {
        value = decode(json);
      } catch (error) {
        return void expect((error as Error).message).toMatch(/^Not a valid /);
      }
      expect(decode(stored(encode(value)))).toEqual(value);
    }),
    RUNS,
  );
});

test('text or a turn wins over parts, valid or not', () => {
  expect(decodeMessage({ role: 'user', text: '', parts: 7 })).toEqual({ role: 'user', text: '' });
  const empty = { text: '', calls: [] };
  expect(decodeMessage({ role: 'assistant', turn: empty, parts: [] })).toEqual({ role: 'assistant', turn: empty });
});
