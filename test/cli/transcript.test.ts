import { expect, test } from '@jest/globals';
import { rowsOf } from '../../src/cli/render/transcript.js';

const message = { role: 'tool', callId: 'c', content: 'Paid.' };
const citation = { title: 'Rates', url: 'https://a.example/' };

test.each([
  [{ type: 'late_result', tool: 'pay', status: 'ok', message }, [['result', 'pay (arrived late): Paid.']]],
  [
    { type: 'result', tool: 'pay', status: 'failed', late: true, message },
    [['result', 'pay (failed, arrived late): Paid.']],
  ],
  [{ type: 'told', result: { offset: 7 } }, [['event', expect.stringContaining('late result at entry 7')]]],
  [{ type: 'approval_withdrawn' }, [['event', expect.stringContaining('the tool or its arguments have changed')]]],
  [{ type: 'detached' }, [['event', expect.stringContaining('rolls over')]]],
  [{ type: 'log_lost', from: 3, to: 9, segment: 's' }, [['event', expect.stringContaining('Entries 3 to 8 are lost')]]],
  [
    { type: 'turn', turn: { text: 'It is', calls: [] }, stop: 'interrupted', citations: [citation, citation] },
    [
      ['assistant', 'It is'],
      ['source', 'Rates https://a.example/'],
      ['event', expect.stringContaining('cut off')],
    ],
  ],
  [{ type: 'of_a_later_release' }, []],
])('the rows of %j', (entry, rows) => {
  expect(rowsOf({ offset: 0, time: 0, ...entry } as any)).toEqual(rows);
});
