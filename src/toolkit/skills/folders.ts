import { createHash } from 'node:crypto';
import { readdirSync, readFileSync, realpathSync, statSync } from 'node:fs';
import { basename, join, sep } from 'node:path';
import { invalidDefinition } from '../../definition/fields.js';
import { MAIN_FILE, pinnedText, skillFrom } from '../../definition/tools/skill-set.js';
import type { Skill } from '../../definition/tools/tool-set.js';
import { fileText } from '../../messages/text-file.js';
import { byteLength, errorText } from '../../messages/text.js';
import { parseSkillFile } from './front-matter.js';

/** Hidden files often hold secrets, and the rest differs from one machine to the next. */
const LEFT_OUT = /^(\..*|node_modules|__pycache__|Thumbs\.db)$/;
const DEPTH = 4;
const LIMITS = { mainBytes: 128 * 1024, files: 1_000, bytes: 32 * 1024 * 1024 };

function namesIn(folder: string): string[] {
  return readdirSync(folder)
    .filter((name) => !LEFT_OUT.test(name))
    .sort();
}

/** The text of a file with no byte order mark and with LF for each line's end, or undefined if it is no text. */
export function plainText(bytes: Uint8Array): string | undefined {
  const data = Buffer.from(bytes).toString('base64');
  const text = fileText({ type: 'inlineFile', mimeType: 'application/octet-stream', fileName: '', data });
  return text?.replace(/\r\n?/g, '\n');
}

/** Gives the path of each SKILL.md. A skill's own folders are not searched for more. */
export function mainFilesIn(folder: string, depth = DEPTH): [folder: string, file: string][] {
  const names = namesIn(folder);
  const main = names.find((name) => MAIN_FILE.test(name));
  if (main !== undefined) return [[folder, main]];
  const below = depth > 0 ? names.map((name) => join(folder, name)) : [];
  return below.filter((path) => statSync(path).isDirectory()).flatMap((path) => mainFilesIn(path, depth - 1));
}

/** Reads all files at once, so that a later edit on the disk cannot reach a session which is pinned to these. */
function filesOf(folder: string): Skill['files'] {
  const root = realpathSync(folder) + sep;
  const files = new Map<string, { bytes: Uint8Array; executable: boolean }>();
  let size = 0;
  const read = (prefix: string): void => {
    for (const path of namesIn(join(folder, prefix)).map((name) => prefix + name)) {
      const real = realpathSync(join(folder, path));
      if (!real.startsWith(root)) throw new Error(`${path} is a link that leads out of the skill. Copy the file in`);
      const stats = statSync(real);
      if (stats.isDirectory()) read(`${path}/`);
      if (!stats.isFile()) continue;
      if ((size += stats.size) > LIMITS.bytes || files.size === LIMITS.files)
        throw new Error(`a skill has at most ${LIMITS.files} files, of 32 MB in all`);
      files.set(path, { bytes: readFileSync(real), executable: (stats.mode & 0o100) !== 0 });
    }
  };
  read('');
  return files;
}

function digestOf(bytes: Uint8Array): string {
  return createHash('sha256')
    .update(plainText(bytes) ?? bytes)
    .digest('hex')
    .slice(0, 32);
}

/** Gives undefined for a skill that is not for a model. Throws `invalid_definition`, with the path and the cause. */
export function readSkill(folder: string, main: string): Skill | undefined {
  try {
    const files = filesOf(folder);
    const text = plainText(files.get(main)?.bytes ?? new Uint8Array());
    if (text === undefined) throw new Error('it is not a text file');
    if (byteLength(text) > LIMITS.mainBytes) throw new Error('it is over 128 KB. Move some of it to other files');
    const { name, description, body, isForPeople } = parseSkillFile(text, basename(folder));
    if (isForPeople) return undefined;
    const digests = new Map(Array.from(files, ([path, { bytes }]) => [path, digestOf(bytes)]));
    return { ...skillFrom(name, pinnedText(description, body, digests)), files };
  } catch (error) {
    throw invalidDefinition(`skill ${join(folder, main)}`, [errorText(error)]);
  }
}
