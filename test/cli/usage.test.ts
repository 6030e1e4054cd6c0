import { expect, test } from '@jest/globals';
import getPort from 'get-port';
import { useProject } from './project.js';

const project = useProject();

project.write(
  'bad.ts',
  `import { defineLoop } from 'longloop';
export default defineLoop({ name: 'bad', model: { provider: 'test' }, colour: 'red' } as any);`,
);
project.write('broken.ts', 'export default {{');
project.write('empty.ts', 'export const loop = 1;');
project.write('twice.ts', "import loops from './agent.js'; export default [...loops, ...loops];");

test('help lists every command, and gives an example and the exit codes', async () => {
  const [all, one] = await Promise.all([project.run(['--help']), project.run(['adopt', '--help'])]);
  expect(all.code).toBe(0);
  expect([...all.stdout.matchAll(/^ {2}([a-z-]+) \[options\]/gm)].map(([, name]) => name).sort()).toEqual(
    'adopt answer approve attachments cancel-wait chat checkout close console delete deny dev diff erase export forget fork import interrupt ls memory notify plan policy rehearse remember resume run save send settle show state status sweep usage worker'.split(
      ' ',
    ),
  );
  expect(one.stdout).toMatch(/Example:\n {2}longloop adopt [^]*Exit codes:/);
});

function expectOneMessage({ code, stdout, stderr }: any, message: RegExp) {
  expect({ code, stdout }).toEqual({ code: 2, stdout: '' });
  expect(stderr).toMatch(message);
  expect(stderr).toMatch(/^longloop: /);
  expect(stderr).not.toMatch(/^\s+at /m);
}

test.each([
  [['send', 's', 'Hi', '--context', '{oops'], /--context.*not JSON/],
  [['send', 's', ' '], /message is empty/],
  [['settle', 's'], /--result.*--rerun/],
  [['adopt', '--all'], /--loop and --fingerprint/],
  [['notify', 's', 'paid', '--payload', '7300000000000000123'], /--payload.*7300000000000000123/],
  [['answer', 's', ' '], /answer is empty/],
  [['resume', '--all'], /--all with --loop/],
  [['ls', '--last-outcome', 'lost'], /--last-outcome.*answered, refused/],
  [['send', 's', 'Hi', '--loop', 'agent', '--label', 'x'.repeat(65)], /labels/],
  [['ls', '--profile', 'nope'], /Profile 'nope' not found/],
  [['ls', '--\x1b[31mcolour'], /unknown option '--colour'/],
  [['ls', '--env-file', 'missing.env'], /Cannot read missing\.env/],
  [['dev', 'agent.ts', '--port', '70000'], /--port.*from 1 to 65535/],
  [['dev', 'agent.ts', '--port', '7000', '--address', 'a:1'], /--port.*cannot be used with.*--address/],
])('%j gets one message', async (args, message) => {
  expectOneMessage(await project.run(args), message);
});

test.each([
  [Buffer.from('\ufeff{}', 'utf16le'), /not UTF-8/],
  [' \n', /nothing to import/],
  ['{"role":"user","content":"Hi"}', /line 1: .*text/],
  ['[{"role":"user","text":"Hi"}, 7]', /item 2/],
])('import refuses bad input before it looks for a worker (%#)', async (content, message) => {
  project.write('bad.jsonl', content);
  expectOneMessage(await project.run(['import', 's', project.path('bad.jsonl'), '--loop', 'agent']), message);
});

test.concurrent.each([[['ls']], [['worker', 'agent.ts']]])('%j names the server that it cannot reach', async (args) => {
  const address = `127.0.0.1:${await getPort({ host: '127.0.0.1' })}`;
  const { code, stderr } = await project.spawned([...args, '--address', address]);
  expect(code).toBe(5);
  expect(stderr.replace('Connecting…\n', '')).toMatch(
    new RegExp(`^longloop: Cannot connect to Temporal at ${address} .*\n$`),
  );
});

test('a profile gives the namespace, and a flag overrides it', async () => {
  const address = process.env.TEST_TEMPORAL_ADDRESS;
  project.write('temporal.toml', `[profile.staging]\naddress = "${address}"\nnamespace = "staging"\n`);
  const env = { TEMPORAL_CONFIG_FILE: project.path('temporal.toml') };
  const [unknown, worker, listed] = await Promise.all([
    project.run(['show', 's', '--profile', 'staging'], { env }),
    project.spawned(['worker', 'agent.ts', '--profile', 'staging'], { env }),
    project.json(['ls', '--profile', 'staging', '--namespace', 'default'], { env }),
  ]);
  expect(unknown).toMatchObject({ code: 2, stderr: expect.stringContaining('no namespace "staging"') });
  expect(worker).toMatchObject({ code: 2, stderr: expect.stringContaining('no namespace "staging"') });
  expect(listed).toEqual([]);
});

test('env files fill in what the environment lacks, and the last one wins', async () => {
  project.write('first.env', 'TEMPORAL_NAMESPACE=first');
  project.write('second.env', '\ufeffTEMPORAL_NAMESPACE="second"\r\n\r\n# A comment\r\n');
  const ls = ['ls', ...['first.env', 'second.env'].flatMap((name) => ['--env-file', project.path(name)])];
  expect((await project.run(ls)).stderr).toContain('no namespace "second"');
  expect((await project.run(ls, { env: { TEMPORAL_NAMESPACE: 'set' } })).stderr).toContain('no namespace "set"');
});

test.concurrent.each([
  [['run', 'missing.ts', 'Hi'], /no loop file at missing\.ts/],
  [['plan', 'bad.ts'], /Cannot load bad\.ts \(line 2\): .*model\.name.*colour/],
  [['plan', 'broken.ts'], /Cannot load broken\.ts[^]*broken\.ts:1:\d+/],
  [['plan', 'empty.ts'], /default export must be a loop/],
  [['plan', 'twice.ts'], /"agent" is repeated/],
  [['run', 'agent.ts', 'Hi', '--loop', 'nope'], /no loop "nope"\. Its loops: "agent", "other"/],
])('%j gets one message about the loop file', async (args, message) => {
  expectOneMessage(await project.spawned(args), message);
});
