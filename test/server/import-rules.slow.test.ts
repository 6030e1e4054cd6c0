import { spawnSync } from 'node:child_process';
import { cpSync, mkdirSync, realpathSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join, relative, resolve } from 'node:path';
import { expect, test } from '@jest/globals';
import { scratchFolders } from './probes.js';

const folder = scratchFolders();
const DIRECTION = 'import-x/no-restricted-paths';
const PACKAGE = '@typescript-eslint/no-restricted-imports';

/** A file, its text, and the import rule that it breaks. */
const CASES: [string, string, string?][] = [
  ['src/session/down.ts', "import '../messages/leaf.js';"],
  ['src/mcp/definition.ts', "import '../definition/leaf.js';"],
  ['src/cli/down.ts', "import '../server/leaf.js';"],
  ['workflows/types.ts', "import type { leaf } from '../activities/leaf.js';"],
  ['src/messages/up.ts', "import '../session/leaf.js';", DIRECTION],
  ['src/server/sideways.ts', "export { leaf } from '../definition/leaf.js';", DIRECTION],
  ['src/definition/lazy.ts', "void import('../server/leaf.js');", DIRECTION],
  ['src/index.ts', "import './server/leaf.js';", DIRECTION],
  ['workflows/impure.ts', "import '../src/definition/leaf.js';", DIRECTION],
  ['workflows/values.ts', "import { leaf } from '../activities/leaf.js';", PACKAGE],
  ['src/session/node.ts', "import 'node:fs';", PACKAGE],
  ['src/messages/temporal.ts', "import '@temporalio/common';", PACKAGE],
  ['src/client/native.ts', "import '@temporalio/worker';", PACKAGE],
  ['src/store/hen.ts', "import { egg } from './egg.js'; export const hen = 1;", 'import-x/no-cycle'],
  ['src/store/egg.ts', "import { hen } from './hen.js'; export const egg = 1;", 'import-x/no-cycle'],
];

test('the lint rules on imports fire where they should, and nowhere else', () => {
  const root = folder();
  for (const file of ['eslint.config.js', 'package.json', 'tsconfig.json', 'tsconfig.lint.json']) {
    cpSync(file, join(root, file));
  }
  symlinkSync(resolve('node_modules'), join(root, 'node_modules'));
  const leaves = ['src/messages', 'src/session', 'src/definition', 'src/server', 'activities'];
  for (const [file, text] of [...CASES, ...leaves.map((part) => [`${part}/leaf.ts`, 'export const leaf = 1;'])]) {
    mkdirSync(dirname(join(root, file)), { recursive: true });
    writeFileSync(join(root, file), text);
  }

  const eslint = resolve('node_modules/eslint/bin/eslint.js');
  const { stdout } = spawnSync(process.execPath, [eslint, '--format=json', '.'], { cwd: root, encoding: 'utf8' });
  const broken = JSON.parse(stdout).flatMap(({ filePath, messages }: any) =>
    messages
      .filter(({ ruleId }: any) => /^import-x|restricted-imports/.test(ruleId))
      .map(({ ruleId }: any) => `${relative(realpathSync(root), filePath)} ${ruleId}`),
  );
  expect(broken.sort()).toEqual(CASES.flatMap(([file, , rule]) => (rule ? [`${file} ${rule}`] : [])).sort());
});
