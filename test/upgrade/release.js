import { execFile } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';

/** The commit of each release. */
const COMMITS = { '0.1.0': '1140f9f', '0.2.0': '61a1452' };

const readJson = (...path) => JSON.parse(readFileSync(join(...path), 'utf8'));

/** True if `root` has installed each package that the release locked, at the same version. */
function hasLockedPackages(root, release) {
  return Object.entries(readJson(release, 'package-lock.json').packages).every(([path, { version, optional }]) => {
    if (path === '') return true;
    return existsSync(join(root, path)) ? readJson(root, path, 'package.json').version === version : optional;
  });
}

/** Builds a release in `directory`, from the git history of the checkout at `root`. A build that is there is kept. */
export async function buildRelease(root, version, directory) {
  if (existsSync(join(directory, 'dist'))) return;
  const commit = COMMITS[version];
  const run = (command, ...args) => promisify(execFile)(command, args, { cwd: directory });
  mkdirSync(directory, { recursive: true });
  await run('git', '-C', root, 'archive', '--output', join(directory, 'source.tar'), commit).catch((cause) => {
    throw new Error(`This needs the commit ${commit}. In a shallow clone, run: git fetch --unshallow`, { cause });
  });
  await run('tar', '-xf', 'source.tar');
  if (hasLockedPackages(root, directory)) symlinkSync(join(root, 'node_modules'), join(directory, 'node_modules'));
  else await run('npm', 'ci', '--ignore-scripts', '--no-audit', '--no-fund', '--prefer-offline');
  await run(process.execPath, 'node_modules/typescript/bin/tsc', '--noCheck');
}
