// Workspaces and factories, whose calls go to one worker, and what a session does when that worker is gone.
import { mkdir, symlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { calling, delegating, script, times, until } from '../stage.js';

const bash = (command) => ['bash', { command }];

async function setup({ dir }) {
  await mkdir(join(dir, 'empty'));
  await writeFile(join(dir, 'README.md'), 'Hello.\n');
  await writeFile(join(dir, 'old.txt'), 'Old.\n');
  await writeFile(join(dir, 'run.sh'), 'echo run\n', { mode: 0o755 });
  await symlink('README.md', join(dir, 'link'));
}

/** The options of a loop with a workspace. `push` needs approval, and `slow` writes a file and outlasts its timeout. */
async function coder(stage, workspace) {
  const { virtualShell, workspaceTools } = await stage.build.load('src/workspace/index.js');
  const slow = async (_input, options) => {
    await options.workspace.write('slow.txt', 'Too late.');
    return until(() => stage.released);
  };
  return {
    workspace: { sandbox: virtualShell(), setup, ignore: ['cache'], ...workspace },
    tools: [
      workspaceTools(),
      stage.tool('push', () => 'Pushed.', { workspace: 'read', approval: true }),
      stage.tool('slow', slow, { workspace: 'write', timeout: 3_000 }),
    ],
    helper: { workspace: 'parent', tools: [workspaceTools()] },
  };
}

/** The 16th layer of a snapshot replaces those before it. The session ends up waiting for an approval of its files. */
export async function workspace(stage) {
  await stage.useStore();
  const options = await coder(stage);
  await stage.deploy(options, { housekeeping: { rolloverEvents: 200 } });
  await stage.ask(
    calling(
      ['write_file', { path: 'src/main.js', content: 'one();\n' }],
      ['edit_file', { path: 'README.md', old: 'Hello', new: 'Goodbye' }],
      ['read_file', { path: 'README.md' }],
      bash('rm old.txt; echo ignored > cache'),
    ),
    calling(...times(16, (index) => bash(`echo ${index} >> count.txt`))),
    calling(delegating(calling(bash('echo helped > helper.txt')))),
  );
  await stage.during([calling('push')], async () => {
    await stage.pending();
    await stage.rollOver();
    await stage.deploy(options);
    await stage.decide({ approved: true });
  });
  const fork = await stage.session.fork(`${stage.name}-fork`);
  await fork.ask(script(calling(bash('echo forked > fork.txt'))));
  await stage.session.send(script(calling(bash('echo "two();" >> src/main.js'), 'push')));
  await stage.pending();
}

export async function workspaceFailures(stage) {
  const { CompleteAsyncError } = stage.build.sdk.activity;
  await stage.useStore();
  let tries = 0;
  const failsOnce = (options) => (tries++ === 0 ? Promise.reject(new Error('No such repository.')) : setup(options));
  const options = await coder(stage, { setup: failsOnce, limits: { files: 20 } });
  await stage.deploy(options);
  await stage.ask();
  await stage.ask(calling(bash(`touch ${times(20, (index) => index).join(' ')}`)));
  await stage.ask(calling('slow'));
  await stage.logged(() => (stage.released = true));

  // The first attempt is never answered, as if its worker had died.
  stage.faults.runTool = () => {
    stage.faults = {};
    return Promise.reject(new CompleteAsyncError());
  };
  await stage.ask(calling(bash('echo again > again.txt')));
  await stage.ask(calling(bash('echo 4111-1111 > card.txt')));
  await stage.session.erase({ text: '4111-1111' });
  await stage.ask(calling(bash('echo after > after.txt')));
}

/** The instance is lost while a call waits for approval, which is then asked for again. */
export async function factories(stage) {
  const { defineToolFactory, z } = stage.build;
  const tool = { description: 'Uses the browser.', input: z.object({}), heartbeatTimeout: '1 min' };
  const browser = defineToolFactory({
    tools: { open: tool, buy: { ...tool, approval: true } },
    create: () => ({ tools: { open: () => 'Opened.', buy: () => 'Bought.' } }),
  });
  await stage.deploy({ tools: [browser] });
  await stage.during([calling('open'), calling('buy')], async () => {
    await stage.pending();
    await stage.deploy({ tools: [browser] });
    const [{ id }] = (await stage.status(({ pending }) => pending[0]?.replaces)).pending;
    await stage.session.decide({ id, approved: true });
  });
  await stage.deploy({ tools: [browser], system: 'Be brief.', onDrift: { allow: ['system'] } });
  await stage.ask(calling('open'));
}
