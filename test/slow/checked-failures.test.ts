import { expect, test } from '@jest/globals';
import { z } from 'zod';
import { defineCheck, defineToolFactory } from '../../src/index.js';
import { callsThenEchoes, loopOf, useWorld } from '../support/world.js';

const world = useWorld();

test.each([false, () => false])("a factory's error passes the result checks (approval: %p)", async (approval) => {
  const broken = defineToolFactory({
    tools: { made: { description: 'Made.', input: z.object({}), approval } },
    create: () => Promise.reject(new Error('No account zebra')),
  });
  const mask = defineCheck({
    name: 'mask',
    on: 'result',
    run: ({ text }) => ({ replace: text.replace('zebra', '*') }),
  });
  await world.deploy(loopOf({ tools: [broken], checks: [mask], script: callsThenEchoes({ name: 'made' }) }));
  expect((await world.session().ask('Go')).text).toContain('No account *');
});
